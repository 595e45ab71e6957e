#pragma once

// Finds the evenly spaced values that stand best for a group of weights.

#include <array>
#include <cstdint>
#include <span>

namespace isobit {

// A weight is stored as the code, from `lowest` to `highest`, that puts scale * code + offset
// nearest to it.
struct Grid {
  float scale;
  float offset;
  int lowest;
  int highest;
};

// Grids of the same codes, which are tried together.
struct Grids {
  static constexpr int kCount = 16;
  using Each = std::array<float, kCount>;

  Grid operator[](int index) const { return {scales[index], offsets[index], lowest, highest}; }
  void set(int index, const Grid& grid) {
    scales[index] = grid.scale;
    offsets[index] = grid.offset;
  }

  Each scales{};
  Each offsets{};
  int lowest = 0;
  int highest = 0;
};

// 16 or 32 weights, each below kLargestFitted in magnitude. The results depend
// only on IEEE arithmetic in a fixed order.
class WeightGroup {
 public:
  static constexpr float kLargestFitted = 1e9f;

  struct Terms {
    std::array<float, 32> weights;
    std::array<float, 32> importance;
    int size;
  };

  WeightGroup() = default;
  explicit WeightGroup(std::span<const float> weights);

  // No offset, and codes from -zero to zero - 1. The scale may be negative.
  Grid fit_symmetric(int zero) const;
  // For 32 weights. Codes from 0 to `highest`, and an offset of at most `largest_offset`.
  Grid fit_affine(int highest, float largest_offset) const;

  // The sum of squared errors, in which large weights count for more.
  float error(const Grid& grid) const;
  // The same of each, for 32 weights.
  Grids::Each errors(const Grids& grids) const;
  // Writes each code less grid.lowest.
  void store_codes(const Grid& grid, uint8_t* stored) const;

 private:
  Terms terms_;
  float least_ = 0;
  float greatest_ = 0;
};

}  // namespace isobit
