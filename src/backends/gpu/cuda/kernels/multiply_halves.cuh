#pragma once

// Many columns times weights whose half-groups have their own sub-scales, as Q6_K's do. Integer
// products and conversions run at half rate, so the halves are joined in floats, exactly.

#include "backends/gpu/cuda/kernels/multiply_group.cuh"

namespace isobit::gpu {

template <class Format, bool kWide>
inline constexpr bool kJoinsHalvesInFloats =
    kMultipliesHalves<Format> && !kWide && !Format::kHasCodebook;

// Started here, a half's sum is positive, so its bits are a subnormal float: (2^18 + sum) * 2^-149.
inline constexpr int kHalfBias = 1 << 18;
static_assert(kGroupSize / 2 * 128 * 127 < kHalfBias);

// One row's factors for one group.
struct HalfFactors {
  HalfFactors() = default;
  ISOBIT_DEVICE HalfFactors(unsigned sub_scales, int row, float row_scale)
      : first(times_biased_byte(0x1p110f, sub_scales, 2 * row)),
        second(times_biased_byte(0x1p110f, sub_scales, 2 * row + 1)),
        without_bias((first + second) * (kHalfBias * -0x1p-149f)),
        scale(row_scale * 0x1p39f) {}

  // float(sum) * scale. Each fma gives 2^-39 times a multiple of 4 below 2^26, which a float holds.
  ISOBIT_DEVICE float term(int first_sum, int second_sum) const {
    const float partial = fused(float_from_bits(first_sum), first, without_bias);
    return fused(float_from_bits(second_sum), second, partial) * scale;
  }

  float first;
  float second;
  float without_bias;
  float scale;
};

// The assembler moves nothing past a profiler's event. Neighbours that share operands then stay
// together, and read fewer registers.
ISOBIT_DEVICE void keep_order() { asm volatile("pmevent 0;"); }

// The tiles of columns whose sums are held at once.
inline constexpr int kRunTiles = 4;

// A lane's share of one group of them.
struct RunOfColumns {
  ISOBIT_DEVICE RunOfColumns(const ActivationStep* tiles, int group) {
    const int lane = lane_index();
#pragma unroll
    for (int j = 0; j < kRunTiles; ++j) {
      const auto read = [&](const float4& two_groups, float* to) {
        const float2 own = reinterpret_cast<const float2*>(&two_groups)[group % 2];
        to[2 * j] = own.x;
        to[2 * j + 1] = own.y;
      };
      codes[j] = reinterpret_cast<const uint2*>(&tiles[j].codes[group / 2][lane])[group % 2];
      read(tiles[j].scales[group / 2][lane % 4], scales);
      read(tiles[j].scaled_sums[group / 2][lane % 4], scaled_sums);
    }
  }

  uint2 codes[kRunTiles];
  float scales[2 * kRunTiles];
  float scaled_sums[2 * kRunTiles];
};

// One step. acc is [tile][tile of columns][row][column]. kStrict keeps more of the order, which
// the teams' kernel gains from.
template <bool kStrict = false, class Format, int kTiles, int kColumnTiles>
ISOBIT_DEVICE void multiply_halves(const StepRegisters<Format> (&registers)[kTiles],
                                   const ActivationStep* columns,
                                   float (&acc)[kTiles][kColumnTiles][2][2]) {
  static_assert(WeightStep<Format>::kShift >= 2 && Format::kLargestSubScale <= 128);
#pragma unroll
  for (int group = 0; group < kStepGroups; ++group) {
    uint4 codes[kTiles];
    HalfFactors factors[2 * kTiles];
#pragma unroll
    for (int row = 0; row < 2 * kTiles; ++row) {
      const WeightGroup w = unpack_group(registers[row / 2], group);
      codes[row / 2] = w.codes;
      factors[row] = {part(registers[row / 2].words[0], group), row % 2, w.scale[row % 2]};
    }
#pragma unroll
    for (int first = 0; first < kColumnTiles; first += kRunTiles) {
      int4 sums[kTiles][kRunTiles][2];
      const RunOfColumns x(columns + first, group);
      if (kStrict) keep_order();
#pragma unroll
      for (int j = 0; j < kRunTiles; ++j) {
        const uint2 b = x.codes[j];
#pragma unroll
        for (int i = 0; i < kTiles; ++i) {
          sums[i][j][0] = half_mma(codes[i].x, codes[i].y, b.x, kHalfBias);
          sums[i][j][1] = half_mma(codes[i].z, codes[i].w, b.y, kHalfBias);
        }
      }
      float terms[2 * kTiles][2 * kRunTiles];
#pragma unroll
      for (int row = 0; row < 2 * kTiles; ++row) {
        if (kStrict || row % 2 == 0) keep_order();
#pragma unroll
        for (int column = 0; column < 2 * kRunTiles; ++column) {
          const int4(&halves)[2] = sums[row / 2][column / 2];
          const int at = row % 2 * 2 + column % 2;
          terms[row][column] = factors[row].term(part(halves[0], at), part(halves[1], at));
        }
      }
      keep_order();
#pragma unroll
      for (int column = 0; column < 2 * kRunTiles; ++column) {
#pragma unroll
        for (int row = 0; row < 2 * kTiles; ++row) {
          float& total = acc[row / 2][first + column / 2][row % 2][column % 2];
          total = fused(terms[row][column], x.scales[column], total);
        }
      }
    }
  }
}

}  // namespace isobit::gpu
