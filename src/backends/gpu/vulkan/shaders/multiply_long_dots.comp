// By packed dots. Invocations form a grid, and each has every kLineLanes-th line, and likewise for
// columns.
#version 460
#extension GL_GOOGLE_include_directive : require
#include "prelude.glsl"

#include "multiply_long.glsl"

layout(constant_id = 6) const int kOwnLines = 8;

const int kLineLanes = kLines / kOwnLines;
const int kColumnLanes = kInvocations / kLineLanes;
const int kOwnColumns = kColumns / kColumnLanes;

int sums[kOwnColumns][kOwnLines];

int own_line(int i) { return i * kLineLanes + own_index() % kLineLanes; }
// Adjacent, so that whole subgroups rest when columns are few.
int own_column(int i) { return own_index() / kLineLanes * kOwnColumns + i; }

void clear_sums() {
  [[unroll]] for (int i = 0; i < kOwnColumns * kOwnLines; ++i)
    sums[i / kOwnLines][i % kOwnLines] = 0;
}

void multiply_stage(int columns) {
  if (own_column(0) >= columns) return;
  [[dont_unroll]] for (int vector = 0; vector < kDepth; ++vector) {
    uvec4 lines[kOwnLines];
    [[unroll]] for (int i = 0; i < kOwnLines; ++i)
      lines[i] = staged[own_line(i) * kStagedStride + vector];
    [[unroll]] for (int column = 0; column < kOwnColumns; ++column) {
      const uvec4 x = staged[(kLines + own_column(column)) * kStagedStride + vector];
      [[unroll]] for (int i = 0; i < 4 * kOwnLines; ++i) {
        const int line = i % kOwnLines;
        sums[column][line] =
            dot_bytes(lines[line][i / kOwnLines], x[i / kOwnLines], sums[column][line]);
      }
    }
  }
}

void share_sums(int first_column) {
  const int first = own_column(0) - first_column;
  if (first < 0 || first >= kPassColumns) return;
  [[unroll]] for (int i = 0; i < kOwnColumns * kOwnLines; ++i) {
    const int line = own_line(i % kOwnLines);
    staged[(first + i / kOwnLines) * kSumsStride + line / 4][line % 4] =
        uint(sums[i / kOwnLines][i % kOwnLines]);
  }
}
