#pragma once

// One group of a panel or a block, times a few tokens: the innermost step of every quantized
// matmul.

#include "backends/cpu/kernels/weight_groups.h"

namespace isobit::cpu::ISOBIT_ISA {

// What a run of quads starts from, to make up for the codes being raised.
template <class Sums, class Weights>
ISOBIT_INLINE Words start_of_quads(const Weights& weights, const NarrowGroup& x, int first) {
  if constexpr (Sums::kRaised) {
    const uint32_t halves = !Sums::kHasHalfScales ? 0xffffffff : first == 0 ? 0xffff : 0xffff0000;
    return dot_pairs(broadcast_word(x.half_sums), weights.half_zeros(0) & halves);
  } else {
    return Words{};
  }
}

// sums[token][tile] = the products of one run of code vectors, from `first` on.
template <class Sums, int kTokens, int kTiles, class Weights>
ISOBIT_INLINE void sum_products(const Weights& weights, const typename Sums::Group* x, int first,
                                Words (&sums)[kTokens][kTiles]) {
  if constexpr (Sums::kByQuads) {
    ISOBIT_UNROLL
    for (int token = 0; token < kTokens; ++token) {
      const Words start = start_of_quads<Sums>(weights, x[token], first);
      ISOBIT_UNROLL
      for (int tile = 0; tile < kTiles; ++tile) sums[token][tile] = start;
    }
  }
  ISOBIT_UNROLL
  for (int i = 0; i < Sums::kRun; ++i) {
    Words codes[kTiles];
    ISOBIT_UNROLL
    for (int tile = 0; tile < kTiles; ++tile) codes[tile] = weights.codes(first + i, tile);
    ISOBIT_UNROLL
    for (int token = 0; token < kTokens; ++token) {
      const Words word =
          broadcast_word(reinterpret_cast<const uint8_t*>(x[token].codes) + 4 * (first + i));
      ISOBIT_UNROLL
      for (int tile = 0; tile < kTiles; ++tile) {
        Words& sum = sums[token][tile];
        if constexpr (Sums::kByQuads) {
          sum = add_dot_quads(sum, codes[tile], word);
        } else if constexpr (Sums::kNarrow) {
          const Words product = dot_bytes(codes[tile], word);
          sum = i == 0 ? product : add_pairs(sum, product);
        } else {
          sum = i == 0 ? dot_pairs(codes[tile], word) : add_dot_pairs(sum, codes[tile], word);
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

// The group's integer sum, rounded once, from those of its last two runs.
template <class Sums, class Weights>
ISOBIT_INLINE Floats join_runs(const Weights& weights, int tile, const Words& earlier, Words last) {
  if constexpr (Sums::kByQuads && Sums::kHasHalfScales) {
    // A zero may come out negative, which the +0 that totals start from hides.
    return fused(to_floats(earlier), weights.half_scale(0, tile),
                 to_floats(last) * weights.half_scale(1, tile));
  } else if constexpr (Sums::kNarrow || Sums::kRun == Sums::kCodeVectors) {
    return to_floats(last);
  } else {
    return wide_sum_to_floats(earlier, last);
  }
}

template <class Sums, int kTokens, int kTiles, class Weights>
ISOBIT_INLINE void multiply_group(const Weights& weights, const typename Sums::Group* x,
                                  Floats (*acc)[kTiles]) {
  constexpr int kRuns = Sums::kCodeVectors / Sums::kRun;
  constexpr bool kByPairs = Sums::kNarrow && !Sums::kByQuads;
  if constexpr (kRuns > 1 && kTokens > 3 && 2 * kTokens * kTiles >= kRegisters) {
    // Two sums a token and tile are alive, and would not fit.
    multiply_group<Sums, 3>(weights, x, acc);
    multiply_group<Sums, kTokens - 3>(weights, x + 3, acc + 3);
  } else {
    Words earlier[kTokens][kTiles];
    ISOBIT_UNROLL
    for (int run = 0; run < kRuns; ++run) {
      Words sums[kTokens][kTiles];
      sum_products<Sums>(weights, x, run * Sums::kRun, sums);
      ISOBIT_UNROLL
      for (int token = 0; token < kTokens; ++token) {
        ISOBIT_UNROLL
        for (int tile = 0; tile < kTiles; ++tile) {
          Words sum = sums[token][tile];
          if constexpr (kByPairs) {
            sum = dot_pairs(sum, weights.half_scales(tile));
            if (run > 0) sum += earlier[token][tile];
          }
          if (run + 1 < kRuns) {
            pin(sum);
            earlier[token][tile] = sum;
            continue;
          }
          if constexpr (!Sums::kByQuads && Sums::kRaised) {
            sum += sum_offsets(x[token], weights.half_zeros(tile));
          }
          const Floats dot = join_runs<Sums>(weights, tile, earlier[token][tile], sum);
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
