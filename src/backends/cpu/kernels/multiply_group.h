#pragma once

// One group of one panel, times a few tokens: the innermost step of every quantized matmul.

#include "backends/cpu/kernels/weight_groups.h"

namespace isobit::cpu::ISOBIT_ISA {

// sums[token][tile] = the products of `kCount` code vectors, from `first` on.
template <int kCount, int kTokens, class Weights, class Group>
ISOBIT_INLINE void sum_products(const Weights& weights, const Group* x, int first,
                                Words (&sums)[kTokens][kPanelTiles]) {
  ISOBIT_UNROLL
  for (int i = 0; i < kCount; ++i) {
    const Words codes[kPanelTiles] = {weights.codes(first + i, 0), weights.codes(first + i, 1)};
    ISOBIT_UNROLL
    for (int token = 0; token < kTokens; ++token) {
      const Words word =
          broadcast_word(reinterpret_cast<const uint8_t*>(x[token].codes) + 4 * (first + i));
      ISOBIT_UNROLL
      for (int tile = 0; tile < kPanelTiles; ++tile) {
        Words& sum = sums[token][tile];
        if constexpr (kIsNarrow<Group>) {
          const Words product = dot_bytes(codes[tile], word);
          sum = i == 0 ? product : add_pairs(sum, product);
        } else {
          const Words product = dot_pairs(codes[tile], word);
          sum = i == 0 ? product : sum + product;
        }
        pin(sum);
      }
    }
  }
}

// How many code vectors can be summed before the accumulator's type might overflow.
template <class Format, class Group>
constexpr int safe_run() {
  constexpr int64_t kLargestCode = (1 << Format::kBits) - 1;
  constexpr int64_t kSubScale = Format::kSubScales == SubScales::per_16 ? 64 : 1;
  constexpr int64_t kFit = kIsNarrow<Group>
                               ? INT16_MAX / (2 * kLargestCode * 127)
                               : INT32_MAX / (2 * (kLargestCode + 1) * kSubScale * 32639);
  static_assert(kFit >= (kIsNarrow<Group> ? 2 : 8));
  int run = kCodeVectors<Group>;
  while (run > kFit) run /= 2;
  return run;
}

// a + b, which may pass 2^31, rounded once.
ISOBIT_INLINE Floats wide_sum_to_floats(Words a, Words b) {
  const auto high = Words((Ints(a) >> 12) + (Ints(b) >> 12));
  return fused(to_floats(high), Floats(4096.0f), to_floats((a & 4095) + (b & 4095)));
}

template <class Format, int kTokens, class Weights, class Group>
ISOBIT_INLINE void multiply_group(const Weights& weights, const Group* x,
                                  Floats (*acc)[kPanelTiles]) {
  constexpr int kRun = safe_run<Format, Group>();
  constexpr int kRuns = kCodeVectors<Group> / kRun;
  if constexpr (kRuns > 1 && kTokens > 3) {
    // Two sums a token are alive, and there are only 16 registers.
    multiply_group<Format, 3>(weights, x, acc);
    multiply_group<Format, kTokens - 3>(weights, x + 3, acc + 3);
  } else {
    Words earlier[kTokens][kPanelTiles];
    ISOBIT_UNROLL
    for (int run = 0; run < kRuns; ++run) {
      Words sums[kTokens][kPanelTiles];
      sum_products<kRun>(weights, x, run * kRun, sums);
      ISOBIT_UNROLL
      for (int token = 0; token < kTokens; ++token) {
        ISOBIT_UNROLL
        for (int tile = 0; tile < kPanelTiles; ++tile) {
          Words sum = sums[token][tile];
          if constexpr (kIsNarrow<Group>) {
            sum = dot_pairs(sum, weights.half_scales(tile));
            if (run > 0) sum += earlier[token][tile];
          }
          if (run + 1 < kRuns) {
            pin(sum);
            earlier[token][tile] = sum;
            continue;
          }
          if constexpr (kIsNarrow<Group> && Format::kZero != 0) {
            sum += dot_pairs(broadcast_word(x[token].half_sums), weights.half_zeros(tile));
          }
          const Floats dot = kIsNarrow<Group> || kRuns == 1
                                 ? to_floats(sum)
                                 : wide_sum_to_floats(earlier[token][tile], sum);
          Floats next = fused(dot * weights.scale(tile), Floats(x[token].scale), acc[token][tile]);
          if constexpr (Format::kHasOffset) {
            next = fused(weights.offset(tile), Floats(x[token].scaled_sum), next);
          }
          acc[token][tile] = next;
        }
      }
    }
  }
}

}  // namespace isobit::cpu::ISOBIT_ISA
