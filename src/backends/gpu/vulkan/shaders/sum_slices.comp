// Finishes a matmul for many columns whose workgroups took one slice each.
#version 460
#extension GL_GOOGLE_include_directive : require
#include "prelude.glsl"

layout(local_size_x_id = 0) in;  // a block's rows

#include "column_block.glsl"

void main() {
  const int token = int(gl_WorkGroupID.x);
  int row_block = int(gl_WorkGroupID.y);
  const PartArgs part = find_part(row_block, int(gl_WorkGroupSize.x));
  const int row = row_block * args.block_rows + own_index();
  if (token >= row_count(args.rows) || row >= part.rows) return;
  const uint at = gl_WorkGroupID.y * args.block_rows + own_index();
  float sums[8];
  [[unroll]] for (int slice = 0; slice < sums.length(); ++slice)
    sums[slice] = slice < args.slices ? ReadFloats(slice_row(slice, token)).at[at] : 0.0;
  // Each is already a total that started at +0, so adding +0 changes nothing.
  float total = sums[0];
  [[unroll]] for (int slice = 1; slice < sums.length(); ++slice) total = plus(total, sums[slice]);
  if (part.bias != 0) total = plus(total, ReadFloats(part.bias).at[row]);
  Floats(row_at(part.to, token, part.rows)).at[row] = total;
}
