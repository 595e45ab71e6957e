#pragma once

// Ends a ColumnBlock whose first two warps had gates, and the other two their ups.

#include "backends/gpu/cuda/kernels/column_block.cuh"
#include "backends/gpu/cuda/kernels/four_floats.cuh"
#include "backends/gpu/cuda/kernels/row_output.cuh"

namespace isobit::gpu {

// A thread takes one tile's rows for two columns, so two threads have a group. It takes the totals
// of others. Its loops stay rolled, or fetching the instructions would take longer than running
// them.
ISOBIT_DEVICE void store_gated(const ColumnBlock<false>& block, BlockTotals* totals) {
  static_assert(kWarpTiles * kTileRows == kGroupSize && kBlockWarps == 4);
  const int t = threadIdx.x % 4;
  const int tile = threadIdx.x / 4 % kWarpTiles;
  const int column_tile = threadIdx.x / 8 % kColumnTiles;
  const int group = threadIdx.x / (8 * kColumnTiles) % 2;
  const int column = column_tile * kTileColumns + 2 * t;
  const int first_row = (2 * block.index.y + group) * kGroupSize + tile * kTileRows;
  // Whole warps leave, or none.
  if (first_row >= block.target.matrix.rows || column / kWarp * kWarp >= block.columns) return;

  // Each has rows g and g + 8 of both columns, and then their activations.
  float4* own = &totals[tile * kColumnTiles + column_tile][group * kWarp + t];
  unsigned largest[2] = {};
#pragma unroll 2
  for (int g = 0; g < 8; ++g) {
    const float4 four = own[4 * g] = activate_four<kGatedBy>(own[4 * g], own[2 * kWarp + 4 * g]);
#pragma unroll
    for (int i = 0; i < 4; ++i) largest[i % 2] = max(largest[i % 2], magnitude_bits(part(four, i)));
  }
#pragma unroll 1
  for (int which = 0; which < 2; ++which) {
    const Quantizer quantizer = quantizer_for(
        across_lanes<4, 4>(which == 0 ? largest[0] : largest[1], Larger{}), kInt8Bound);
    unsigned words[kTileRows / 4];
    int sum = 0;
#pragma unroll
    for (int i = 0; i < kTileRows / 4; ++i) {
      const auto code = [&](int j) {
        const float4 four = own[4 * (i % 2 * 4 + j)];
        return code_by(quantizer, which == 0 ? part(four, i / 2 * 2) : part(four, i / 2 * 2 + 1));
      };
      words[i] = __byte_perm(__byte_perm(code(0), code(1), 0x40),
                             __byte_perm(code(2), code(3), 0x40), 0x5410);
      sum = dot_bytes(words[i], 0x01010101, sum);
    }
    const float scaled_sum = quantizer.scale * static_cast<float>(across_lanes<4, 4>(sum, Plus{}));
    if (column + which >= block.columns) continue;
    const QuantizedRows& out = block.args.gated;
#pragma unroll
    for (int i = 0; i < kTileRows / 4; ++i) {
      store_quantized({out.data, out.steps, false}, block.first_column + column + which,
                      first_row + 4 * i, {words[i], 0, quantizer.scale, scaled_sum});
    }
  }
}

}  // namespace isobit::gpu
