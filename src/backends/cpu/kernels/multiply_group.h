#pragma once

// One group of one panel, times a few tokens: the innermost step of every quantized matmul.

#include "backends/cpu/kernels/weight_groups.h"

namespace isobit::cpu::ISOBIT_ISA {

// sums[token][tile] = the products of one run of code vectors, from `first` on.
template <class Sums, int kTokens, class Weights>
ISOBIT_INLINE void sum_products(const Weights& weights, const typename Sums::Group* x, int first,
                                Words (&sums)[kTokens][kPanelTiles]) {
  ISOBIT_UNROLL
  for (int i = 0; i < Sums::kRun; ++i) {
    const Words codes[kPanelTiles] = {weights.codes(first + i, 0), weights.codes(first + i, 1)};
    ISOBIT_UNROLL
    for (int token = 0; token < kTokens; ++token) {
      const Words word =
          broadcast_word(reinterpret_cast<const uint8_t*>(x[token].codes) + 4 * (first + i));
      ISOBIT_UNROLL
      for (int tile = 0; tile < kPanelTiles; ++tile) {
        Words& sum = sums[token][tile];
        if constexpr (Sums::kNarrow) {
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

// a + b, which may pass 2^31, rounded once.
ISOBIT_INLINE Floats wide_sum_to_floats(Words a, Words b) {
  const auto high = Words((Ints(a) >> 12) + (Ints(b) >> 12));
  return fused(to_floats(high), Floats(4096.0f), to_floats((a & 4095) + (b & 4095)));
}

// The sum of the activations' codes, each times its half's sub-offset.
template <class Group>
ISOBIT_INLINE Words sum_offsets(const Group& x, Words half_offsets) {
  const Words sum = dot_pairs(broadcast_word(x.half_sums), half_offsets);
  if constexpr (sizeof x.codes == kGroupSize) {
    return sum;
  } else {
    return sum + (dot_pairs(broadcast_word(x.high_half_sums), half_offsets) << 8);
  }
}

template <class Sums, int kTokens, class Weights>
ISOBIT_INLINE void multiply_group(const Weights& weights, const typename Sums::Group* x,
                                  Floats (*acc)[kPanelTiles]) {
  constexpr int kRuns = Sums::kCodeVectors / Sums::kRun;
  if constexpr (kRuns > 1 && kTokens > 3) {
    // Two sums a token are alive, and there are only 16 registers.
    multiply_group<Sums, 3>(weights, x, acc);
    multiply_group<Sums, kTokens - 3>(weights, x + 3, acc + 3);
  } else {
    Words earlier[kTokens][kPanelTiles];
    ISOBIT_UNROLL
    for (int run = 0; run < kRuns; ++run) {
      Words sums[kTokens][kPanelTiles];
      sum_products<Sums>(weights, x, run * Sums::kRun, sums);
      ISOBIT_UNROLL
      for (int token = 0; token < kTokens; ++token) {
        ISOBIT_UNROLL
        for (int tile = 0; tile < kPanelTiles; ++tile) {
          Words sum = sums[token][tile];
          if constexpr (Sums::kNarrow) {
            sum = dot_pairs(sum, weights.half_scales(tile));
            if (run > 0) sum += earlier[token][tile];
          }
          if (run + 1 < kRuns) {
            pin(sum);
            earlier[token][tile] = sum;
            continue;
          }
          if constexpr (Sums::kRaised) {
            sum += dot_pairs(broadcast_word(x[token].half_sums), weights.half_zeros(tile));
          }
          const Floats dot = Sums::kNarrow || kRuns == 1
                                 ? to_floats(sum)
                                 : wide_sum_to_floats(earlier[token][tile], sum);
          Floats next = fused(dot * weights.scale(tile), Floats(x[token].scale), acc[token][tile]);
          if constexpr (Sums::kHasHalfOffsets) {
            const Floats offsets = to_floats(sum_offsets(x[token], weights.half_offsets(tile)));
            next = fused(offsets * weights.offset(tile), Floats(x[token].scale), next);
          } else if constexpr (Sums::kHasOffset) {
            next = fused(weights.offset(tile), Floats(x[token].scaled_sum), next);
          }
          acc[token][tile] = next;
        }
      }
    }
  }
}

}  // namespace isobit::cpu::ISOBIT_ISA
