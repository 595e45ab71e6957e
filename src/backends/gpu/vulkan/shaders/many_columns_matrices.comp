// The matmul for many columns, by cooperative matrices. A team is a subgroup.
#version 460
#extension GL_GOOGLE_include_directive : require
#define FIRST_MATRIX_CONSTANT 25
#include "matrices.glsl"

layout(local_size_x_id = 16) in;

const int kPatchRows = kMatrixRows;
const int kPatchColumns = kMatrixColumns;
const int kPatchDepth = kMatrixDepth;

#include "many_columns_stage.glsl"

shared uint code_words[4 * kCodeVectors];

uint own_team() { return gl_SubgroupID; }

void put_codes(uint vector, uint word, uint codes) { code_words[4 * vector + word] = codes; }

void put_sums(int vector, int stride, Sums sums) {
  coopMatStore(sums, code_words, 4 * vector, 4 * stride, gl_CooperativeMatrixLayoutColumnMajor);
}

uvec4 vector_at(uint vector) {
  const uint at = 4 * vector;
  return uvec4(code_words[at], code_words[at + 1], code_words[at + 2], code_words[at + 3]);
}

RowBytes load_rows(int vector, int word, int stride) {
  RowBytes rows;
  LOAD_ROWS(rows, code_words, 4 * vector + word, 4 * stride);
  return rows;
}

ColumnBytes load_columns(int vector, int word, int stride) {
  ColumnBytes columns;
  LOAD_COLUMNS(columns, code_words, 4 * vector + word, 4 * stride);
  return columns;
}

Sums multiply(RowBytes rows, ColumnBytes columns, Sums sums) {
  return coopMatMulAdd(rows, columns, sums);
}

Sums row_words(int at) {
  Sums words;
  LOAD_ROW_WORDS(words, factors, at);
  return words;
}

Sums column_words(int at) {
  Sums words;
  LOAD_COLUMN_WORDS(words, factors, at);
  return words;
}

#include "many_columns.glsl"
