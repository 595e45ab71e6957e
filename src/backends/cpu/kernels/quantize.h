#pragma once

#include "backends/cpu/activations.h"
#include "numerics/quantize.h"

namespace isobit::cpu::ISOBIT_ISA {

ISOBIT_INLINE Words swap_128(Words x) {
  return __builtin_shufflevector(x, x, 4, 5, 6, 7, 0, 1, 2, 3);
}
ISOBIT_INLINE Words swap_64(Words x) {
  return __builtin_shufflevector(x, x, 2, 3, 0, 1, 6, 7, 4, 5);
}
ISOBIT_INLINE Words swap_32(Words x) {
  return __builtin_shufflevector(x, x, 1, 0, 3, 2, 5, 4, 7, 6);
}

template <class Combine>
ISOBIT_INLINE uint32_t reduce_lanes(Words x, const Combine& combine) {
  x = combine(x, swap_128(x));
  x = combine(x, swap_64(x));
  return combine(x, swap_32(x))[0];
}

// quantize_by_largest, for one group.
template <class Group>
ISOBIT_INLINE void quantize_group(const float* x, float bound, Group& group) {
  const auto larger = [](Words a, Words b) { return a > b ? a : b; };
  const auto plus = [](Words a, Words b) { return a + b; };
  Words largest{};
  for (int i = 0; i < 4; ++i) largest = larger(largest, load<Words>(x + kLanes * i) & 0x7fffffff);
  const Quantizer quantizer = quantizer_for(reduce_lanes(largest, larger), bound);

  Words codes[4] = {};
  if (quantizer.multiplier != 0) {
    ISOBIT_UNROLL
    for (int i = 0; i < 4; ++i) {
      const Floats scaled = load_floats(x + kLanes * i) * Floats(quantizer.multiplier);
      codes[i] = Words((scaled + Floats(kRounder)).lanes) - bits_of(kRounder);
    }
  }
  const auto first_sum = static_cast<int32_t>(reduce_lanes(codes[0] + codes[1], plus));
  const auto second_sum = static_cast<int32_t>(reduce_lanes(codes[2] + codes[3], plus));
  group.scale = quantizer.scale;
  group.scaled_sum = quantizer.scale * static_cast<float>(first_sum + second_sum);

  if constexpr (sizeof group.codes[0] == 1) {
    const auto low_bytes = [](Words pairs) { return (pairs & 0xff) | (pairs >> 8 & 0xff00); };
    const Words quads =
        low_bytes(low_halves(codes[0], codes[1])) | low_bytes(low_halves(codes[2], codes[3])) << 16;
    __builtin_memcpy(group.codes, &quads, sizeof quads);
    group.half_sums[0] = first_sum;
    group.half_sums[1] = second_sum;
  } else {
    for (int i = 0; i < 2; ++i) {
      const Words pairs = (codes[i] & 0xffff) | codes[2 + i] << 16;
      __builtin_memcpy(group.codes + 2 * kLanes * i, &pairs, sizeof pairs);
    }
    group.half_sums[0] = first_sum & 255;
    group.half_sums[1] = second_sum & 255;
    group.high_half_sums[0] = first_sum >> 8;
    group.high_half_sums[1] = second_sum >> 8;
  }
}

template <class Group>
void quantize_token(const MatMulInput& input, float bound, int token) {
  const float* x = input.floats + static_cast<size_t>(token) * input.columns;
  const int first_token = token / kTileTokens * kTileTokens;
  for (int first = 0; first < input.columns / kGroupSize;) {
    const ActivationRun run = activation_run(input.columns, input.tokens, first, first_token);
    Group* groups = static_cast<Group*>(input.groups) + run.start + (token - first_token);
    for (int group = 0; group < run.groups; ++group) {
      quantize_group(x + (first + group) * kGroupSize, bound, groups[group * run.tokens]);
    }
    first += run.groups;
  }
}

inline void quantize(const MatMulInput& input, float bound, int token) {
  if (input.form == InputForm::narrow) {
    quantize_token<NarrowGroup>(input, bound, token);
  } else {
    quantize_token<WideGroup>(input, bound, token);
  }
}

}  // namespace isobit::cpu::ISOBIT_ISA
