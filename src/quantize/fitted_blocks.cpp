#include "quantize/fitted_blocks.h"

#include <algorithm>
#include <cmath>
#include <cstring>
#include <limits>

#include "formats/block.h"
#include "numerics/quantize.h"
#include "quantize/grid_fit.h"

namespace isobit {
namespace {

constexpr int kSuperBlock = 256;
constexpr float kUnbounded = std::numeric_limits<float>::infinity();

bool can_fit(const float* weights, int count) {
  return largest_magnitude_bits(weights, count) < bits_of(WeightGroup::kLargestFitted);
}

// Stores `value` as an f16 and rounds it to match. Returns false if it overflows.
bool store_rounded(float& value, uint8_t* bytes) {
  const uint16_t half = f32_to_f16(value);
  std::memcpy(bytes, &half, sizeof half);
  value = f16_to_f32(half);
  return is_finite(value);
}

// The unit of which `count` make `value`. Among subnormal halves, rounding down would clip.
float unit_for(float value, int count) {
  constexpr float kLeastNormal = 0x1p-14f;
  constexpr float kSubnormalStep = 0x1p-24f;
  const float unit = value / count;
  if (unit == 0 || std::fabs(unit) >= kLeastNormal) return unit;
  return unit + (unit < 0 ? -kSubnormalStep : kSubnormalStep) / 2;
}

struct Multiples {
  int first;
  int last;
};

// The counts of `unit`, from `lowest` to `highest`, that come within `reach` of the nearest.
Multiples multiples_near(float value, float unit, int reach, int lowest, int highest) {
  const float ratio = unit == 0 ? 0 : std::clamp<float>(value / unit, lowest, highest);
  const int nearest = lowest + static_cast<int>(std::floor(ratio - lowest + 0.5f));
  return {std::max(nearest - reach, lowest), std::min(nearest + reach, highest)};
}

// The inverse of unpack_nibbles.
void pack_nibbles(const uint8_t* stored, int count, uint8_t* bytes) {
  for (int i = 0; i < count; ++i) bytes[i] = (stored[i] & 15) | stored[count + i] << 4;
}

void pack_five_bit_group(const WeightGroup& group, const Grid& grid, uint8_t* bytes) {
  uint8_t stored[kGroupSize];
  group.store_codes(grid, stored);
  uint32_t fifth_bits = 0;
  for (int i = 0; i < kGroupSize; ++i) fifth_bits |= static_cast<uint32_t>(stored[i] >> 4) << i;
  std::memcpy(bytes, &fifth_bits, sizeof fifth_bits);
  pack_nibbles(stored, kGroupSize / 2, bytes + 4);
}

// Writes the 16 bytes of scales that Q4_K and Q5_K start with, and leaves the codes in `stored`.
bool fit_affine_block(const float* weights, int highest, uint8_t* block, uint8_t* stored) {
  constexpr int kGroups = kSuperBlock / kGroupSize;
  constexpr int kMostUnits = 63;
  if (!can_fit(weights, kSuperBlock)) return false;
  WeightGroup groups[kGroups];
  Grid ideal[kGroups];
  float largest_scale = 0;
  float largest_minimum = 0;
  for (int g = 0; g < kGroups; ++g) {
    groups[g] = WeightGroup({weights + g * kGroupSize, kGroupSize});
    ideal[g] = groups[g].fit_affine(highest, 0);
    largest_scale = std::max(largest_scale, ideal[g].scale);
    largest_minimum = std::max(largest_minimum, -ideal[g].offset);
  }
  float scale_unit = unit_for(largest_scale, kMostUnits);
  float minimum_unit = unit_for(largest_minimum, kMostUnits);
  if (!store_rounded(scale_unit, block) || !store_rounded(minimum_unit, block + 2)) return false;

  // Rounding the scale moves the best minimum, so the two are chosen together.
  uint8_t scales[kGroups] = {};
  uint8_t minimums[kGroups] = {};
  for (int g = 0; g < kGroups; ++g) {
    const auto grid_of = [&](int scale, int minimum) {
      return Grid{scale_unit * scale, -minimum_unit * minimum, 0, highest};
    };
    const Multiples near_scale = multiples_near(ideal[g].scale, scale_unit, 1, 0, kMostUnits);
    const Multiples near_minimum = multiples_near(-ideal[g].offset, minimum_unit, 2, 0, kMostUnits);
    Grids near = {.highest = highest};
    int count = 0;
    for (int scale = near_scale.first; scale <= near_scale.last; ++scale) {
      for (int minimum = near_minimum.first; minimum <= near_minimum.last; ++minimum)
        near.set(count++, grid_of(scale, minimum));
    }
    const Grids::Each errors = groups[g].errors(near);
    const auto best = std::min_element(errors.begin(), errors.begin() + count) - errors.begin();
    const int minimum_count = near_minimum.last - near_minimum.first + 1;
    scales[g] = near_scale.first + best / minimum_count;
    minimums[g] = near_minimum.first + best % minimum_count;
    groups[g].store_codes(grid_of(scales[g], minimums[g]), stored + g * kGroupSize);
  }
  for (int g = 0; g < 4; ++g) {
    block[4 + g] = scales[g] | scales[4 + g] >> 4 << 6;
    block[8 + g] = minimums[g] | minimums[4 + g] >> 4 << 6;
    block[12 + g] = (scales[4 + g] & 15) | minimums[4 + g] << 4;
  }
  return true;
}

void pack_group_pairs(const uint8_t* stored, uint8_t* bytes) {
  for (int pair = 0; pair < 4; ++pair) pack_nibbles(stored + 64 * pair, 32, bytes + 32 * pair);
}

void pack_six_bits(const uint8_t* stored, uint8_t* block) {
  for (int half = 0; half < 2; ++half, stored += 128) {
    pack_nibbles(stored, 64, block + 64 * half);
    for (int i = 0; i < 32; ++i) {
      block[128 + 32 * half + i] = stored[i] >> 4 | stored[32 + i] >> 4 << 2 |
                                   stored[64 + i] >> 4 << 4 | stored[96 + i] >> 4 << 6;
    }
  }
}

}  // namespace

bool encode_q5_0(const float* weights, uint8_t* block) {
  if (!can_fit(weights, kGroupSize)) return false;
  const WeightGroup group({weights, kGroupSize});
  Grid grid = group.fit_symmetric(16);
  if (!store_rounded(grid.scale, block)) return false;
  pack_five_bit_group(group, grid, block + 2);
  return true;
}

bool encode_q5_1(const float* weights, uint8_t* block) {
  if (!can_fit(weights, kGroupSize)) return false;
  const WeightGroup group({weights, kGroupSize});
  Grid grid = group.fit_affine(31, kUnbounded);
  if (!store_rounded(grid.scale, block) || !store_rounded(grid.offset, block + 2)) return false;
  pack_five_bit_group(group, grid, block + 4);
  return true;
}

bool encode_q4_k(const float* weights, uint8_t* block) {
  uint8_t stored[kSuperBlock];
  if (!fit_affine_block(weights, 15, block, stored)) return false;
  pack_group_pairs(stored, block + 16);
  return true;
}

bool encode_q5_k(const float* weights, uint8_t* block) {
  uint8_t stored[kSuperBlock];
  if (!fit_affine_block(weights, 31, block, stored)) return false;
  uint8_t* fifth_bits = block + 16;
  std::fill_n(fifth_bits, kGroupSize, 0);
  for (int i = 0; i < kSuperBlock; ++i) {
    fifth_bits[i % kGroupSize] |= stored[i] >> 4 << (i / kGroupSize);
  }
  pack_group_pairs(stored, block + 48);
  return true;
}

bool encode_q6_k(const float* weights, uint8_t* block) {
  constexpr int kSize = 16;
  constexpr int kGroups = kSuperBlock / kSize;
  if (!can_fit(weights, kSuperBlock)) return false;
  WeightGroup groups[kGroups];
  Grid ideal[kGroups];
  float extreme = 0;
  for (int g = 0; g < kGroups; ++g) {
    groups[g] = WeightGroup({weights + g * kSize, kSize});
    ideal[g] = groups[g].fit_symmetric(32);
    if (std::fabs(ideal[g].scale) > std::fabs(extreme)) extreme = ideal[g].scale;
  }
  float unit = unit_for(extreme, INT8_MIN);
  if (!store_rounded(unit, block + 208)) return false;

  uint8_t stored[kSuperBlock];
  for (int g = 0; g < kGroups; ++g) {
    const auto grid_of = [&](int scale) { return Grid{unit * scale, 0, -32, 31}; };
    const Multiples near = multiples_near(ideal[g].scale, unit, 2, INT8_MIN, INT8_MAX);
    int best = near.first;
    float least_error = kUnbounded;
    for (int scale = near.first; scale <= near.last; ++scale) {
      const float error = groups[g].error(grid_of(scale));
      if (error >= least_error) continue;
      least_error = error;
      best = scale;
    }
    block[192 + g] = best;
    groups[g].store_codes(grid_of(best), stored + g * kSize);
  }
  pack_six_bits(stored, block);
  return true;
}

}  // namespace isobit
