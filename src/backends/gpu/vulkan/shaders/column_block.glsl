// The arguments of the matmul for many columns, and where a block of its rows belongs.
#ifndef COLUMN_BLOCK_GLSL
#define COLUMN_BLOCK_GLSL

#include "quantized_rows.glsl"
#include "many_columns_args.h"

ARGUMENTS(ManyColumnsArgs);

// Each part has whole blocks. Leaves `row_block` relative to its part.
PartArgs find_part(inout int row_block, int block_rows) {
  int index = 0;
  [[unroll]] for (int i = 0; i < 2; ++i) {
    const int blocks = (args.parts[i].rows + block_rows - 1) / block_rows;
    if (index == i && row_block >= blocks) {
      row_block -= blocks;
      ++index;
    }
  }
  return args.parts[index];
}

Address slice_row(int slice, int token) {
  const int width = args.row_blocks * args.block_rows;
  return row_at(args.slice_sums, slice * args.rows.count + token, width);
}

#endif
