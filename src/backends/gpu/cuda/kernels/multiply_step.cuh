#pragma once

// A warp's tiles of rows times many tiles of columns, over one step.

#include "backends/gpu/cuda/kernels/multiply_halves.cuh"

namespace isobit::gpu {

// In all of these, acc is [tile][tile of columns][row][column].
template <class Format, bool kWide, int kTiles, int kColumnTiles>
ISOBIT_DEVICE void multiply_step(const StepRegisters<Format> (&registers)[kTiles],
                                 const ActivationStep* columns,
                                 float (&acc)[kTiles][kColumnTiles][2][2]) {
  const int lane = lane_index();
  if constexpr (kJoinsHalvesInFloats<Format, kWide>) {
    multiply_halves(registers, columns, acc);
  } else {
#pragma unroll
    for (int pair = 0; pair < kStepGroups / 2; ++pair) {
      WeightGroup w[kTiles][2];
#pragma unroll
      for (int i = 0; i < 2 * kTiles; ++i)
        w[i / 2][i % 2] = unpack_group(registers[i / 2], 2 * pair + i % 2);
#pragma unroll
      for (int j = 0; j < kColumnTiles; ++j) {
        const ActivationStep& step = columns[j];
        const ActivationPair x = {step.codes[pair][lane], step.scales[pair][lane % 4],
                                  Format::kHasOffset ? step.scaled_sums[pair][lane % 4] : float4{}};
#pragma unroll
        for (int i = 0; i < 2 * kTiles; ++i) {
          multiply_group<Format, kWide>(w[i % kTiles][i / kTiles], x, i / kTiles,
                                        acc[i % kTiles][j]);
        }
      }
    }
  }
}

// The same sums, in an order that suits the two banks of registers: an fma that reads all three of
// its operands takes two cycles, and one that shares an operand with the fma before it takes one.
// The places of keep_order are the fastest of those timed on an H100.
template <class Format, int kTiles, int kColumnTiles>
ISOBIT_DEVICE void multiply_in_runs(const StepRegisters<Format> (&registers)[kTiles],
                                    const ActivationStep* columns,
                                    float (&acc)[kTiles][kColumnTiles][2][2]) {
  static_assert(kStartsAtRounder<Format, false> && !kHasHalfOffsets<Format>);
  constexpr int kRows = 2 * kTiles;
  constexpr int kColumns = 2 * kRunTiles;
  const int start = bits_of(kRounder);
#pragma unroll
  for (int group = 0; group < kStepGroups; ++group) {
    WeightGroup w[kTiles];
#pragma unroll
    for (int i = 0; i < kTiles; ++i) w[i] = unpack_group(registers[i], group);
#pragma unroll
    for (int first = 0; first < kColumnTiles; first += kRunTiles) {
      const RunOfColumns x(columns + first, group);
      const auto total = [&](int row, int column) -> float& {
        return acc[row / 2][first + column / 2][row % 2][column % 2];
      };
      int4 sums[kTiles][kRunTiles];
#pragma unroll
      for (int i = 0; i < kTiles; ++i) {
        if (i > 0 && Format::kHasOffset) keep_order();
#pragma unroll
        for (int j = 0; j < kRunTiles; ++j) {
          sums[i][j] = mma<WeightStep<Format>::kSigned, true>(
              w[i].codes, x.codes[j].x, x.codes[j].y, {start, start, start, start});
        }
      }
      float terms[kRows][kColumns];
#pragma unroll
      for (int row = 0; row < kRows; ++row) {
        if (row == (Format::kHasOffset ? 2 : 0)) keep_order();
        const WeightGroup& own = w[row / 2];
#pragma unroll
        for (int column = 0; column < kColumns; ++column) {
          terms[row][column] =
              scale_sum<Format, false>(sums[row / 2][column / 2], row % 2, column % 2,
                                       own.scale[row % 2], own.rounder_term[row % 2]);
        }
      }
      keep_order();
#pragma unroll
      for (int column = 0; column < kColumns; ++column) {
#pragma unroll
        for (int row = 0; row < kRows; ++row)
          total(row, column) = fused(terms[row][column], x.scales[column], total(row, column));
      }
      if constexpr (Format::kHasOffset) {
        keep_order();
#pragma unroll
        for (int i = 0; i < kRows * kColumns; ++i) {
          const int row = i / kColumns;
          const int column = i % kColumns;
          total(row, column) =
              fused(w[row / 2].offset[row % 2], x.scaled_sums[column], total(row, column));
        }
      }
    }
  }
}

}  // namespace isobit::gpu
