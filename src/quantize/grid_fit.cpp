#include "quantize/grid_fit.h"

#include <algorithm>
#include <cmath>
#include <cstring>

#include "numerics/scalar.h"

// Each copy does the same IEEE operations, on as many grids at once as its vectors hold.
#ifdef __x86_64__
#define ISOBIT_ON_WIDEST_VECTORS __attribute__((target_clones("avx512f", "avx2", "default")))
#else
#define ISOBIT_ON_WIDEST_VECTORS
#endif

namespace isobit {
namespace {

// Far below the smallest f16, and far above where squares underflow.
constexpr float kNegligible = 1e-10f;

using Lanes = float __attribute__((vector_size(16)));
constexpr int kLanes = 4;
using Terms = WeightGroup::Terms;

ISOBIT_INLINE Lanes lanes_at(const float* values) {
  Lanes lanes;
  std::memcpy(&lanes, values, sizeof lanes);
  return lanes;
}

// Every sum is four, of every fourth term, which this then adds.
template <class Four>
ISOBIT_INLINE float total(const Four& lanes) {
  return (lanes[0] + lanes[1]) + (lanes[2] + lanes[3]);
}

// One grid's rules. `Real` is float or Lanes. Without kAffine its offset is 0.
template <bool kAffine>
class Coder {
 public:
  // With no branch, which would keep a loop over grids from being vectorized.
  ISOBIT_INLINE explicit Coder(const Grid& grid)
      : scale_(grid.scale),
        offset_(grid.offset),
        inverse_(float_from_bits(bits_of(1 / grid.scale) &
                                 -uint32_t{magnitude_bits(grid.scale) >= bits_of(kNegligible)})),
        lowest_(grid.lowest),
        highest_(grid.highest) {}

  template <class Real>
  ISOBIT_INLINE Real code(Real weight) const {
    Real code = (kAffine ? weight - offset_ : weight) * inverse_;
    code = code > lowest_ ? code : lowest_;
    code = code < highest_ ? code : highest_;
    return (code + kRounder) - kRounder;
  }

  template <class Real>
  ISOBIT_INLINE Real error(Real weight, Real importance) const {
    const Real scaled = code(weight) * scale_;
    const Real miss = (kAffine ? scaled + offset_ : scaled) - weight;
    return importance * miss * miss;
  }

 private:
  float scale_, offset_, inverse_, lowest_, highest_;
};

// What a least-squares line from codes to weights needs. Each term is times its importance.
struct Sums {
  Grids::Each codes, squared_codes, products;
};

// In these two, the weights are unrolled and the grids go across a vector's lanes.

template <int kSize, bool kAffine>
ISOBIT_INLINE Sums sums_over_codes(const Terms& terms, const Grids& grids) {
  Sums sums;
  for (int g = 0; g < Grids::kCount; ++g) {
    const Coder<kAffine> coder(grids[g]);
    float codes[kLanes] = {};
    float squared_codes[kLanes] = {};
    float products[kLanes] = {};
#pragma GCC unroll 32
    for (int i = 0; i < kSize; ++i) {
      const float code = coder.code(terms.weights[i]);
      const float weighted_code = terms.importance[i] * code;
      if (kAffine) codes[i % kLanes] += weighted_code;
      squared_codes[i % kLanes] += weighted_code * code;
      products[i % kLanes] += weighted_code * terms.weights[i];
    }
    sums.codes[g] = total(codes);
    sums.squared_codes[g] = total(squared_codes);
    sums.products[g] = total(products);
  }
  return sums;
}

template <int kSize, bool kAffine>
ISOBIT_INLINE Grids::Each errors_of(const Terms& terms, const Grids& grids) {
  Grids::Each errors;
  for (int g = 0; g < Grids::kCount; ++g) {
    const Coder<kAffine> coder(grids[g]);
    float sum[kLanes] = {};
#pragma GCC unroll 32
    for (int i = 0; i < kSize; ++i)
      sum[i % kLanes] += coder.error(terms.weights[i], terms.importance[i]);
    errors[g] = total(sum);
  }
  return errors;
}

ISOBIT_ON_WIDEST_VECTORS Sums symmetric_sums(const Terms& terms, const Grids& grids) {
  return terms.size == 16 ? sums_over_codes<16, false>(terms, grids)
                          : sums_over_codes<32, false>(terms, grids);
}

ISOBIT_ON_WIDEST_VECTORS Grids::Each symmetric_errors(const Terms& terms, const Grids& grids) {
  return terms.size == 16 ? errors_of<16, false>(terms, grids) : errors_of<32, false>(terms, grids);
}

ISOBIT_ON_WIDEST_VECTORS Sums affine_sums(const Terms& terms, const Grids& grids) {
  return sums_over_codes<32, true>(terms, grids);
}

ISOBIT_ON_WIDEST_VECTORS Grids::Each affine_errors(const Terms& terms, const Grids& grids) {
  return errors_of<32, true>(terms, grids);
}

// The first of the least error among those that `is_offered`, if that is below `first_error`.
template <class IsOffered>
Grid best_of(const Grid& first, float first_error, const Grids& grids, const Grids::Each& errors,
             const IsOffered& is_offered) {
  // Errors are not negative, so they order as their bits do, and the search needs no branch.
  uint64_t least = uint64_t{bits_of(first_error)} << 32;
  for (int g = 0; g < Grids::kCount; ++g)
    least = std::min(least, is_offered(g) ? uint64_t{bits_of(errors[g])} << 32 | (g + 1) : least);
  const auto place = static_cast<int>(least & UINT32_MAX);
  return place == 0 ? first : grids[place - 1];
}

}  // namespace

WeightGroup::WeightGroup(std::span<const float> weights) {
  terms_.size = static_cast<int>(weights.size());
  Lanes least = lanes_at(weights.data());
  Lanes greatest = least;
  for (int i = 0; i < terms_.size; i += kLanes) {
    const Lanes four = lanes_at(&weights[i]);
    std::memcpy(&terms_.weights[i], &four, sizeof four);
    least = four < least ? four : least;
    greatest = four > greatest ? four : greatest;
  }
  least_ = std::min(std::min(least[0], least[1]), std::min(least[2], least[3]));
  greatest_ = std::max(std::max(greatest[0], greatest[1]), std::max(greatest[2], greatest[3]));
  // A zero's sign can reach the file, and is the first one's.
  for (float* end : {&least_, &greatest_}) {
    if (*end == 0) *end = *std::ranges::find(weights, 0.0f);
  }
  // Plain least squares would clip the outliers, which a model can least spare.
  const float largest = std::max({-least_, greatest_, kNegligible});
  for (int i = 0; i < terms_.size; i += kLanes) {
    const Lanes share = lanes_at(&weights[i]) / largest;
    const Lanes importance = 1.0f + share * share;
    std::memcpy(&terms_.importance[i], &importance, sizeof importance);
  }
}

float WeightGroup::error(const Grid& grid) const {
  const Coder<true> coder(grid);
  Lanes sum{};
  for (int i = 0; i < terms_.size; i += kLanes)
    sum += coder.error(lanes_at(&terms_.weights[i]), lanes_at(&terms_.importance[i]));
  return total(sum);
}

Grids::Each WeightGroup::errors(const Grids& grids) const { return affine_errors(terms_, grids); }

void WeightGroup::store_codes(const Grid& grid, uint8_t* __restrict stored) const {
  constexpr int kLeastSize = 16;
  const Coder<true> coder(grid);
  for (int first = 0; first < terms_.size; first += kLeastSize) {
    for (int i = first; i < first + kLeastSize; ++i)
      stored[i] = static_cast<int>(coder.code(terms_.weights[i])) - grid.lowest;
  }
}

// The error is jagged in the scale, so both fits start from many grids. Each start gives codes,
// and least squares then gives the best grid for those codes.

Grid WeightGroup::fit_symmetric(int zero) const {
  const float extreme = -least_ > greatest_ ? least_ : greatest_;
  const auto reaching = [&](float steps) { return extreme / -steps; };
  const Grid plain = {reaching(zero), 0, -zero, zero - 1};
  Grids grids = {.lowest = plain.lowest, .highest = plain.highest};
  for (int g = 0; g < Grids::kCount; ++g) grids.scales[g] = reaching(zero + 0.25f * (g - 12));
  const Sums sums = symmetric_sums(terms_, grids);
  for (int g = 0; g < Grids::kCount; ++g)
    grids.scales[g] = sums.products[g] / sums.squared_codes[g];
  const auto usable = std::ranges::find(sums.squared_codes, 0.0f) - sums.squared_codes.begin();
  return best_of(plain, error(plain), grids, symmetric_errors(terms_, grids),
                 [&](int g) { return g < usable; });
}

Grid WeightGroup::fit_affine(int highest, float largest_offset) const {
  const float bottom = std::min(least_, largest_offset);
  // The weights' range lies from `below` steps above the grid's first value to `above` steps under
  // its last.
  const auto with_margins = [&](float below, float above) {
    const float scale = (greatest_ - bottom) / (highest - below - above);
    return Grid{scale, bottom - below * scale, 0, highest};
  };
  constexpr float kMargins[] = {-0.5f, -0.15f, 0.15f, 0.5f};
  Grids grids = {.highest = highest};
#pragma GCC unroll 16
  for (int g = 0; g < Grids::kCount; ++g)
    grids.set(g, with_margins(kMargins[g / 4], kMargins[g % 4]));
  const Sums sums = affine_sums(terms_, grids);

  Lanes ones_by_lane{};
  Lanes weights_by_lane{};
  for (int i = 0; i < terms_.size; i += kLanes) {
    ones_by_lane += lanes_at(&terms_.importance[i]);
    weights_by_lane += lanes_at(&terms_.importance[i]) * lanes_at(&terms_.weights[i]);
  }
  const float ones = total(ones_by_lane);
  const float weights = total(weights_by_lane);
  Grids::Each spreads;
  for (int g = 0; g < Grids::kCount; ++g) {
    const float codes = sums.codes[g];
    spreads[g] = ones * sums.squared_codes[g] - codes * codes;
    const float offset = (sums.squared_codes[g] * weights - codes * sums.products[g]) / spreads[g];
    grids.offsets[g] = largest_offset < offset ? largest_offset : offset;
    grids.scales[g] = (sums.products[g] - grids.offsets[g] * codes) / sums.squared_codes[g];
  }
  const Grid plain = with_margins(0, 0);
  return best_of(plain, error(plain), grids, errors(grids),
                 [&](int g) { return spreads[g] > 0 && grids.scales[g] > 0; });
}

}  // namespace isobit
