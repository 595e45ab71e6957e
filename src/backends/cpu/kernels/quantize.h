#pragma once

#include "backends/cpu/activations.h"
#include "backends/cpu/kernels/reduce_lanes.h"
#include "numerics/quantize.h"

namespace isobit::cpu::ISOBIT_ISA {

inline constexpr int kGroupVectors = kGroupSize / kLanes;
inline constexpr int kHalfVectors = kGroupVectors / 2;

// The low bytes of both vectors' lanes, two in the low half of each lane.
ISOBIT_INLINE Words low_byte_pairs(const Words* codes) {
  const Words pairs = low_halves(codes[0], codes[1]);
  return (pairs & 0xff) | (pairs >> 8 & 0xff00);
}

ISOBIT_INLINE void store_codes(const Words* codes, InputForm form, NarrowGroup& group) {
  static_assert(kGroupVectors % 4 == 0);
  ISOBIT_UNROLL
  for (int i = 0; i < kGroupVectors / 4; ++i) {
    const Words quads =
        form == InputForm::narrow
            ? low_byte_pairs(codes + 2 * i) | low_byte_pairs(codes + kHalfVectors + 2 * i) << 16
            : low_halves(low_byte_pairs(codes + 4 * i), low_byte_pairs(codes + 4 * i + 2));
    __builtin_memcpy(group.codes + 4 * kLanes * i, &quads, sizeof quads);
  }
}

ISOBIT_INLINE void store_codes(const Words* codes, InputForm /*form*/, WideGroup& group) {
  for (int i = 0; i < kHalfVectors; ++i) {
    const Words pairs = (codes[i] & 0xffff) | codes[kHalfVectors + i] << 16;
    __builtin_memcpy(group.codes + 2 * kLanes * i, &pairs, sizeof pairs);
  }
}

// quantize_by_largest, for one group.
template <class Group>
ISOBIT_INLINE void quantize_group(const float* x, float bound, InputForm form, Group& group) {
  const auto larger = [](Words a, Words b) { return a > b ? a : b; };
  Words largest{};
  for (int i = 0; i < kGroupVectors; ++i) {
    largest = larger(largest, load<Words>(x + kLanes * i) & 0x7fffffff);
  }
  const Quantizer quantizer = quantizer_for(reduce_lanes(largest, larger), bound);

  Words codes[kGroupVectors] = {};
  if (quantizer.multiplier != 0) {
    ISOBIT_UNROLL
    for (int i = 0; i < kGroupVectors; ++i) {
      const Floats scaled = load_floats(x + kLanes * i) * Floats(quantizer.multiplier);
      codes[i] = Words((scaled + Floats(kRounder)).lanes) - bits_of(kRounder);
    }
  }
  store_codes(codes, form, group);

  int32_t sums[2];
  ISOBIT_UNROLL
  for (int half = 0; half < 2; ++half) {
    Words sum{};
    for (int i = 0; i < kHalfVectors; ++i) sum += codes[half * kHalfVectors + i];
    sums[half] = reduce_lanes(sum, [](Words a, Words b) { return a + b; });
    if constexpr (sizeof group.codes[0] == 1) {
      group.half_sums[half] = sums[half];
    } else {
      group.half_sums[half] = sums[half] & 255;
      group.high_half_sums[half] = sums[half] >> 8;
    }
  }
  group.scale = quantizer.scale;
  group.scaled_sum = quantizer.scale * static_cast<float>(sums[0] + sums[1]);
}

template <class Group>
void quantize_token(const MatMulInput& input, float bound, int token) {
  const float* x = input.floats + static_cast<size_t>(token) * input.columns;
  const int first_token = token / kTileTokens * kTileTokens;
  for (int first = 0; first < input.columns / kGroupSize;) {
    const ActivationRun run = activation_run(input.columns, input.tokens, first, first_token);
    Group* groups = static_cast<Group*>(input.groups) + run.start + (token - first_token);
    for (int group = 0; group < run.groups; ++group) {
      quantize_group(x + (first + group) * kGroupSize, bound, input.form,
                     groups[group * run.tokens]);
    }
    first += run.groups;
  }
}

inline void quantize(const MatMulInput& input, float bound, int token) {
  if (input.form == InputForm::wide) {
    quantize_token<WideGroup>(input, bound, token);
  } else {
    quantize_token<NarrowGroup>(input, bound, token);
  }
}

}  // namespace isobit::cpu::ISOBIT_ISA
