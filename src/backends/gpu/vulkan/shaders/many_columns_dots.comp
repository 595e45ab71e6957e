// The matmul for many columns, by packed dot products. A team is 32 invocations, whatever the
// subgroups are, and each has one element of a patch.
#version 460
#extension GL_GOOGLE_include_directive : require
#include "prelude.glsl"

layout(local_size_x_id = 16) in;

const int kPatchRows = 8;
const int kPatchColumns = 4;
const int kPatchDepth = 16;

#define RowBytes uvec4
#define ColumnBytes uvec4
#define Sums int[1]

#include "many_columns_stage.glsl"

shared uvec4 code_vectors[kCodeVectors];

uint own_team() { return own_run(); }
int own_row() { return int(own_lane() % kPatchRows); }
int own_column() { return int(own_lane() / kPatchRows); }

void put_codes(uint vector, uint word, uint codes) { code_vectors[vector][word] = codes; }

void put_sums(int vector, int stride, Sums sums) {
  put_codes(vector + own_column() * stride + own_row() / 4, own_row() % 4, sums[0]);
}

uvec4 vector_at(uint vector) { return code_vectors[vector]; }

RowBytes load_rows(int vector, int word, int stride) {
  return code_vectors[vector + word / 4 + own_row() * stride];
}

ColumnBytes load_columns(int vector, int word, int stride) {
  return code_vectors[vector + word / 4 + own_column() * stride];
}

Sums multiply(RowBytes rows, ColumnBytes columns, Sums sums) {
  [[unroll]] for (int i = 0; i < 4; ++i) sums[0] = dot_bytes(rows[i], columns[i], sums[0]);
  return sums;
}

Sums row_words(int at) { return Sums(factors[at + own_row()]); }
Sums column_words(int at) { return Sums(factors[at + own_column()]); }

#include "many_columns.glsl"
