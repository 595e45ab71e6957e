#pragma once

// 16 rows times 8 columns over one group: the innermost step of every matmul on tensor cores.

#include "backends/gpu/cuda/kernels/matmul_parts.cuh"
#include "backends/gpu/cuda/kernels/unpack_group.cuh"

namespace isobit::gpu {

// A lane's share of two groups of one tile of columns.
struct ActivationPair {
  uint4 codes;
  float4 scales;
  float4 scaled_sums;
};

// Started at kRounder's bits, a sum below 2^22 is already a float. With a scale of at most 22
// significant bits, and far from overflow, one fma then gives float(sum) * scale.
template <class Format, bool kWide>
inline constexpr bool kStartsAtRounder =
    !kWide && !kMultipliesHalves<Format> && !Format::kScaleIsExponent;

// float(sum) * scale, for one row and column of `sums`.
template <class Format, bool kWide>
ISOBIT_DEVICE float scale_sum(const int4& sums, int row, int column, float scale,
                              float rounder_term) {
  const int sum = part(sums, 2 * row + column);
  if constexpr (kStartsAtRounder<Format, kWide>) {
    static_assert(kGroupSize * (code_bounds<Format>().term << WeightStep<Format>::kShift) * 127 <
                  1 << 22);
    static_assert(Format::kLargestSubScale < 1 << 11, "an f16 has the other 11 bits");
    return fused(float_from_bits(sum), scale, rounder_term);
  } else if constexpr (kWide) {
    // Each byte's sum is exact as a float, so the whole is rounded once.
    static_assert(kGroupSize * code_bounds<Format>().term * 128 <= 1 << 24);
    const auto low = static_cast<float>(part(sums, 2 * row + 1));
    return fused(static_cast<float>(sum), 256.0f, low) * scale;
  } else {
    return static_cast<float>(sum) * scale;
  }
}

// A group's integer sums. The second are of the second half, or of the halves' offsets.
struct GroupProducts {
  int4 first;
  int4 second;
};

template <class Format, bool kWide>
ISOBIT_DEVICE GroupProducts multiply_codes(const WeightGroup& w, const ActivationPair& x,
                                           int group) {
  const unsigned b0 = part(x.codes, group % 2 * 2);
  const unsigned b1 = part(x.codes, group % 2 * 2 + 1);
  if constexpr (kMultipliesHalves<Format>) {
    return {half_mma(w.codes.x, w.codes.y, b0), half_mma(w.codes.z, w.codes.w, b1)};
  } else {
    const int start = kStartsAtRounder<Format, kWide> ? bits_of(kRounder) : 0;
    const int4 starts = {start, start, start, start};
    return {mma<WeightStep<Format>::kSigned, true>(w.codes, b0, b1, starts),
            kHasHalfOffsets<Format> ? mma<false, true>(w.half_offsets, b0, b1, starts) : int4{}};
  }
}

// acc is [row][column]. With wide codes the two columns are one token; for one token the second
// accumulator is unused.
template <class Format, bool kWide, bool kOneToken>
ISOBIT_DEVICE void add_products(const GroupProducts& products, const WeightGroup& w,
                                const ActivationPair& x, int group, float (&acc)[2][2]) {
  int4 sums = products.first;
  if constexpr (kMultipliesHalves<Format>) {
    const auto sum = [&](int i) {
      return part(products.first, i) * w.half_scales[i / 2][0] +
             part(products.second, i) * w.half_scales[i / 2][1];
    };
    sums = {sum(0), sum(1), sum(2), sum(3)};
  }

#pragma unroll
  for (int row = 0; row < 2; ++row) {
#pragma unroll
    for (int column = 0; column < (kOneToken ? 1 : 2); ++column) {
      const float term =
          scale_sum<Format, kWide>(sums, row, column, w.scale[row], w.rounder_term[row]);
      const int slot = group % 2 * 2 + column;
      float& total = acc[row][column];
      total = fused(term, part(x.scales, slot), total);
      if constexpr (kHasHalfOffsets<Format>) {
        const float offsets = scale_sum<Format, kWide>(products.second, row, column, w.offset[row],
                                                       w.offset[row] * -kRounder);
        total = fused(offsets, part(x.scales, slot), total);
      } else if constexpr (Format::kHasOffset) {
        total = fused(w.offset[row], part(x.scaled_sums, slot), total);
      }
    }
  }
}

template <class Format, bool kWide, bool kOneToken = kWide>
ISOBIT_DEVICE void multiply_group(const WeightGroup& w, const ActivationPair& x, int group,
                                  float (&acc)[2][2]) {
  add_products<Format, kWide, kOneToken>(multiply_codes<Format, kWide>(w, x, group), w, x, group,
                                         acc);
}

void multiply_many_columns(const Queue& queue, const MatMulArgs& args, int columns);

}  // namespace isobit::gpu
