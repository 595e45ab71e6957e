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

// One group of a run of columns. The order suits the two banks of registers: an fma that reads all
// three of its operands takes two cycles, and one that shares an operand with the fma before it
// takes one. The places of keep_order are the fastest of those timed on an H100.
template <class Format, int kTiles, class Total>
ISOBIT_DEVICE void multiply_run(const WeightGroup (&w)[kTiles], const RunOfColumns& x,
                                const Total& total) {
  static_assert(kStartsAtRounder<Format, false> && !kHasHalfOffsets<Format>);
  constexpr int kRows = 2 * kTiles;
  constexpr int kColumns = 2 * kRunTiles;
  const int start = bits_of(kRounder);
  int4 sums[kTiles][kRunTiles];
#pragma unroll
  for (int i = 0; i < kTiles; ++i) {
#pragma unroll
    for (int j = 0; j < kRunTiles; ++j) {
      sums[i][j] = mma<WeightStep<Format>::kSigned, true>(w[i].codes, x.codes[j].x, x.codes[j].y,
                                                          {start, start, start, start});
    }
  }
  float terms[kRows][kColumns];
#pragma unroll
  for (int row = 0; row < kRows; ++row) {
    if (row == 2) keep_order();
    const WeightGroup& own = w[row / 2];
#pragma unroll
    for (int column = 0; column < kColumns; ++column) {
      terms[row][column] = scale_sum<Format, false>(sums[row / 2][column / 2], row % 2, column % 2,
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
    // Down one column and up the next.
#pragma unroll
    for (int i = 0; i < kRows * kColumns; ++i) {
      const int column = i / kRows;
      const int row = column % 2 == 0 ? i % kRows : kRows - 1 - i % kRows;
      total(row, column) =
          fused(w[row / 2].offset[row % 2], x.scaled_sums[column], total(row, column));
    }
  }
}

// The sums of multiply_step. `unpack` takes a tile and a group. One read gives a run's operands for
// two groups, so those follow each other.
template <class Format, int kTiles, int kColumnTiles, class Unpack>
ISOBIT_DEVICE void multiply_in_runs(const Unpack& unpack, const ActivationStep* columns,
                                    float (&acc)[kTiles][kColumnTiles][2][2]) {
#pragma unroll
  for (int group = 0; group < kStepGroups; group += 2) {
    WeightGroup w[2][kTiles];
#pragma unroll
    for (int i = 0; i < 2 * kTiles; ++i)
      w[i / kTiles][i % kTiles] = unpack(i % kTiles, group + i / kTiles);
#pragma unroll
    for (int run = 0; run < 2 * kColumnTiles / kRunTiles; ++run) {
      const int first = run / 2 * kRunTiles;
      multiply_run<Format>(w[run % 2], RunOfColumns(columns + first, group + run % 2),
                           [&](int row, int column) -> float& {
                             return acc[row / 2][first + column / 2][row % 2][column % 2];
                           });
    }
  }
}

}  // namespace isobit::gpu
