// By cooperative matrices. Subgroups form a grid.
#version 460
#extension GL_GOOGLE_include_directive : require
#include "prelude.glsl"

#define FIRST_MATRIX_CONSTANT 7
#include "matrices.glsl"
#include "multiply_long.glsl"

layout(constant_id = 6) const int kOwnLines = 64;
layout(constant_id = 10) const int kUnroll = 1;  // KNOB

const int kLineTeams = kLines / kOwnLines;
const int kOwnColumns = kColumns / (kInvocations / kSubgroupSize / kLineTeams);
const int kDown = kOwnLines / kMatrixRows;
const int kAcross = kOwnColumns / kMatrixColumns;

// Of words, since a matrix may be shallower than a vector.
shared uint staged[4 * kStagedVectors];
Sums sums[kAcross][kDown];

uvec4 staged_at(int vector) {
  return uvec4(staged[4 * vector], staged[4 * vector + 1], staged[4 * vector + 2], staged[4 * vector + 3]);
}

void set_staged(int vector, uvec4 value) {
  [[unroll]] for (int i = 0; i < 4; ++i) staged[4 * vector + i] = value[i];
}

int own_line(int i) { return int(gl_SubgroupID) % kLineTeams * kOwnLines + i * kMatrixRows; }
int own_column(int i) { return int(gl_SubgroupID) / kLineTeams * kOwnColumns + i * kMatrixColumns; }

void clear_sums() {
  [[unroll]] for (int i = 0; i < kAcross * kDown; ++i) sums[i / kDown][i % kDown] = Sums(0);
}

void multiply_stage(int columns) {
  if (own_column(0) >= columns) return;
  [[dont_unroll]] for (int first = 0; first < 4 * kDepth; first += kUnroll * kMatrixDepth / 4)
  [[unroll]] for (int u = 0; u < kUnroll; ++u) {
    const int at = first + u * kMatrixDepth / 4;
    RowBytes lines[kDown];
    [[unroll]] for (int i = 0; i < kDown; ++i)
      LOAD_ROWS(lines[i], staged, own_line(i) * 4 * kStagedStride + at, 4 * kStagedStride);
    [[unroll]] for (int column = 0; column < kAcross; ++column) {
      ColumnBytes x;
      LOAD_COLUMNS(x, staged, (kLines + own_column(column)) * 4 * kStagedStride + at, 4 * kStagedStride);
      [[unroll]] for (int i = 0; i < kDown; ++i)
        sums[column][i] = coopMatMulAdd(lines[i], x, sums[column][i]);
    }
  }
}

void share_sums(int first_column) {
  [[unroll]] for (int across = 0; across < kAcross; ++across) {
    const int column = own_column(across) - first_column;
    if (column < 0 || column >= kPassColumns) continue;
    [[unroll]] for (int i = 0; i < kDown; ++i) {
      coopMatStore(sums[across][i], staged, column * 4 * kSumsStride + own_line(i), 4 * kSumsStride,
                   gl_CooperativeMatrixLayoutColumnMajor);
    }
  }
}
