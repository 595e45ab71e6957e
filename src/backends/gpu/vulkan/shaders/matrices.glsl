// Cooperative matrices of signed bytes, in the size that matrix_size() chose. A shader defines
// FIRST_MATRIX_CONSTANT, and the host gives m, n and k as that constant and the next two.
//
// Matrices of one type lie alike among a subgroup's lanes, but how is not specified. So whatever an
// element of Sums must know of its row or its column is loaded as Sums too, with a stride of 0.
// Compilers load each distinct word once.
//
// NVIDIA's driver aligns a shared array only for its type, and then reads matrices from it wrongly.
// So every shared array of the shader must be a multiple of 16 bytes.
#ifndef MATRICES_GLSL
#define MATRICES_GLSL

#extension GL_KHR_cooperative_matrix : require
#extension GL_KHR_memory_scope_semantics : require

#include "prelude.glsl"

layout(constant_id = FIRST_MATRIX_CONSTANT) const int kMatrixRows = 16;
layout(constant_id = FIRST_MATRIX_CONSTANT + 1) const int kMatrixColumns = 16;
layout(constant_id = FIRST_MATRIX_CONSTANT + 2) const int kMatrixDepth = 32;

#define RowBytes coopmat<int8_t, gl_ScopeSubgroup, kMatrixRows, kMatrixDepth, gl_MatrixUseA>
#define ColumnBytes coopmat<int8_t, gl_ScopeSubgroup, kMatrixDepth, kMatrixColumns, gl_MatrixUseB>
#define Sums coopmat<int, gl_ScopeSubgroup, kMatrixRows, kMatrixColumns, gl_MatrixUseAccumulator>

// Each row's or column's bytes are adjacent. `at` and `stride` count the array's items.
#define LOAD_ROWS(matrix, array, at, stride) \
  coopMatLoad(matrix, array, at, stride, gl_CooperativeMatrixLayoutRowMajor)
#define LOAD_COLUMNS(matrix, array, at, stride) \
  coopMatLoad(matrix, array, at, stride, gl_CooperativeMatrixLayoutColumnMajor)

// From a word for each row, or for each column, to one for each element.
#define LOAD_ROW_WORDS(sums, array, at) LOAD_COLUMNS(sums, array, at, 0)
#define LOAD_COLUMN_WORDS(sums, array, at) LOAD_ROWS(sums, array, at, 0)

#endif
