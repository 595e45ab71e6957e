// By cooperative matrices. Subgroups form a grid.
#version 460
#extension GL_GOOGLE_include_directive : require
#include "prelude.glsl"

#define FIRST_MATRIX_CONSTANT 7
#include "matrices.glsl"
#include "multiply_long.glsl"

layout(constant_id = 6) const int kOwnLines = 64;

const int kLineTeams = kLines / kOwnLines;
const int kOwnColumns = kColumns / (kInvocations / kSubgroupSize / kLineTeams);
const int kDown = kOwnLines / kMatrixRows;
const int kAcross = kOwnColumns / kMatrixColumns;

const int kMatrixVectors = (kMatrixDepth + 15) / 16;

Sums sums[kAcross][kDown];

int own_line(int i) { return int(gl_SubgroupID) % kLineTeams * kOwnLines + i * kMatrixRows; }
int own_column(int i) { return int(gl_SubgroupID) / kLineTeams * kOwnColumns + i * kMatrixColumns; }

void clear_sums() {
  [[unroll]] for (int i = 0; i < kAcross * kDown; ++i) sums[i / kDown][i % kDown] = Sums(0);
}

void multiply_at(int vector) {
  RowBytes lines[kDown];
  [[unroll]] for (int i = 0; i < kDown; ++i)
    LOAD_ROWS(lines[i], staged, own_line(i) * kStagedStride + vector, kStagedStride);
  [[unroll]] for (int column = 0; column < kAcross; ++column) {
    ColumnBytes x;
    LOAD_COLUMNS(x, staged, (kLines + own_column(column)) * kStagedStride + vector, kStagedStride);
    [[unroll]] for (int i = 0; i < kDown; ++i)
      sums[column][i] = coopMatMulAdd(lines[i], x, sums[column][i]);
  }
}

// Unrolled further, its loads would all be hoisted, and take too many registers.
void multiply_vectors() {
  [[dont_unroll]] for (int vector = 0; vector < kDepth; vector += 2 * kMatrixVectors) {
    multiply_at(vector);
    multiply_at(vector + kMatrixVectors);
  }
}

void multiply_stage(int columns) {
  if (own_column(0) < columns) multiply_vectors();
  if (kMatrixDepth >= 16) return;
  // A matrix of depth 8 has read only the first half of each vector.
  barrier();
  for (int i = own_index(); i < kStagedVectors; i += kInvocations) staged[i] = staged[i].zwxy;
  barrier();
  if (own_column(0) < columns) multiply_vectors();
}

void share_sums(int first_column) {
  [[unroll]] for (int across = 0; across < kAcross; ++across) {
    const int column = own_column(across) - first_column;
    if (column < 0 || column >= kPassColumns) continue;
    [[unroll]] for (int i = 0; i < kDown; ++i) {
      coopMatStore(sums[across][i], staged, column * kSumsStride + own_line(i) / 4, kSumsStride,
                   gl_CooperativeMatrixLayoutColumnMajor);
    }
  }
}
