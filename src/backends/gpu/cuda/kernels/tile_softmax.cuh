#pragma once

// The softmax of one tile for a warp's 16 queries, in the lanes where their products come out.

#include "backends/gpu/cuda/kernels/attention.cuh"

namespace isobit::gpu {

inline constexpr int kKeyStrips = kTileKeys / 8;

ISOBIT_DEVICE bool in_all_lanes(bool holds) { return __ballot_sync(kAllLanes, !holds) == 0; }

// A lane has two keys of each strip, for two queries.
class TileSoftmax {
 public:
  ISOBIT_DEVICE void take_dots(int strip, const uint4& sums, const float* key_scales) {
    const float4 dots = to_floats(sums);
    const float2 scales = own_pair(key_scales, strip);
#pragma unroll
    for (int i = 0; i < 4; ++i) {
      terms_[strip][i] = part(dots, i) * (i % 2 == 0 ? scales.x : scales.y);
      top_[i / 2] = at_least(terms_[strip][i], top_[i / 2]);
    }
  }

  // Turns the scores into weights.
  ISOBIT_DEVICE void weigh(const float* value_scales, int first_key,
                           const QueryState (&queries)[2]) {
    const auto sees_all = [&](const QueryState& query) {
      return query.begin <= first_key && query.end >= first_key + kTileKeys && query.scale > 0;
    };
    const bool whole = !kPortable && in_all_lanes(sees_all(queries[0]) && sees_all(queries[1]));
    if (!whole) mask(first_key, queries);
    const bool all_count = subtract_exponents(queries);
    if (whole && in_all_lanes(all_count)) {
      exponentiate<false>(value_scales);
    } else {
      exponentiate<true>(value_scales);
    }
  }

  // Turns the weights into codes, and folds the tile's partial into each query's span.
  ISOBIT_DEVICE void encode(int first_key, QueryState (&queries)[2],
                            SplitRows (&codes)[kTileKeys / 32]) const {
    // Odd lanes work out the second query's result, and even ones the first's.
    const bool odd = lane_index() % 2 != 0;
    const auto total = [&](auto first, auto second, auto combine) {
      const auto pair =
          combine(odd ? second : first, __shfl_xor_sync(kAllLanes, odd ? first : second, 1));
      return across_lanes<2, 2>(pair, combine);
    };
    const TileResult own = tile_result(odd ? exponent_[1] : exponent_[0],
                                       total(den_[0] + den_[1], den_[2] + den_[3], Plus{}),
                                       float_from_bits(total(heaviest_[0], heaviest_[1], Larger{})),
                                       total(sum_[0] + sum_[1], sum_[2] + sum_[3], Plus{}));
    float inverse_unit[2];
#pragma unroll
    for (int h = 0; h < 2; ++h) {
      const auto of_query = [&](float x) { return __shfl_sync(kAllLanes, x, h, 2); };
      TileResult tile = {
          {of_query(own.partial.exponent), of_query(own.partial.den), of_query(own.partial.unit)},
          of_query(own.inverse_unit)};
      if (queries[h].begin >= first_key + kTileKeys || queries[h].end <= first_key)
        tile = {empty_partial(), 0.0f};
      inverse_unit[h] = tile.inverse_unit;
      queries[h].factors = fold(queries[h].span, tile.partial);
    }
#pragma unroll
    for (int chunk = 0; chunk < kTileKeys / 32; ++chunk)
      codes[chunk] = {fragment(chunk, 0, inverse_unit[0]), fragment(chunk, 1, inverse_unit[1])};
  }

 private:
  static ISOBIT_DEVICE float2 own_pair(const float* scales, int strip) {
    return reinterpret_cast<const float2*>(scales)[strip * 4 + lane_index() % 4];
  }
  // A bit for each of the lane's keys that is among the tile's first `count`.
  static ISOBIT_DEVICE unsigned own_keys_below(int count) {
    const int own = (count >> 3) * 2 + min(max((count & 7) - lane_index() % 4 * 2, 0), 2);
    return own <= 0 ? 0 : own >= 32 ? ~0u : (1u << own) - 1;
  }
  ISOBIT_DEVICE bool visible(int strip, int i) const {
    return (visible_[i / 2] >> (2 * strip + i % 2) & 1) != 0;
  }

  ISOBIT_DEVICE void mask(int first_key, const QueryState (&queries)[2]) {
#pragma unroll
    for (int h = 0; h < 2; ++h) {
      visible_[h] = own_keys_below(queries[h].end - first_key) &
                    ~own_keys_below(queries[h].begin - first_key);
      top_[h] = -infinity();
#pragma unroll
      for (int i = 0; i < 2 * kKeyStrips; ++i) {
        if (visible(i / 2, 2 * h + i % 2))
          top_[h] = at_least(terms_[i / 2][2 * h + i % 2], top_[h]);
      }
    }
  }

  // Returns whether every difference is above kLowestExponent. As integers, negative floats are the
  // largest, and Hopper compares three integers at once.
  ISOBIT_DEVICE bool subtract_exponents(const QueryState (&queries)[2]) {
    unsigned lowest[2] = {};
#pragma unroll
    for (int h = 0; h < 2; ++h) {
      exponent_[h] = tile_exponent(across_lanes<1, 2>(top_[h], Larger{}), queries[h].scale);
#pragma unroll
      for (int strip = 0; strip < kKeyStrips; ++strip) {
        float* pair = &terms_[strip][2 * h];
        pair[0] = fused(pair[0], queries[h].scale, -exponent_[h]);
        pair[1] = fused(pair[1], queries[h].scale, -exponent_[h]);
        lowest[h] = largest_of(lowest[h], bits_of(pair[0]), bits_of(pair[1]));
      }
    }
    return max(lowest[0], lowest[1]) < bits_of(kLowestExponent);
  }

  static ISOBIT_DEVICE unsigned largest_of(unsigned a, unsigned b, unsigned c) {
#if __CUDA_ARCH__ >= 900
    return __vimax3_u32(a, b, c);
#else
    return max(a, max(b, c));
#endif
  }

  // Without kChecked, every key is visible and no power is zero.
  template <bool kChecked>
  ISOBIT_DEVICE void exponentiate(const float* value_scales) {
#pragma unroll
    for (int strip = 0; strip < kKeyStrips; ++strip) {
      const float2 scales = own_pair(value_scales, strip);
      float(&terms)[4] = terms_[strip];
#pragma unroll
      for (int i = 0; i < 4; ++i) {
#if !ISOBIT_PORTABLE_KERNELS
        if (!kChecked) __builtin_assume(terms[i] > kLowestExponent);
#endif
        const float e = power_of_two(terms[i]);
        const bool counts = !kChecked || visible(strip, i);
        terms[i] = counts ? e * (i % 2 == 0 ? scales.x : scales.y) : 0.0f;
        if (counts) den_[i] += e;
        sum_[i] += terms[i];
      }
      // A weight is not negative, and one that is NaN shows in the sum.
#pragma unroll
      for (int h = 0; h < 2; ++h)
        heaviest_[h] = largest_of(heaviest_[h], bits_of(terms[2 * h]), bits_of(terms[2 * h + 1]));
    }
  }

  ISOBIT_DEVICE uint4 fragment(int chunk, int h, float inverse_unit) const {
    const auto code = [&](int strip, int i) {
      return weight_code_with_rounder(terms_[4 * chunk + strip][2 * h + i], inverse_unit);
    };
    const FourCodes first = split_codes({code(0, 0), code(0, 1), code(1, 0), code(1, 1)});
    const FourCodes second = split_codes({code(2, 0), code(2, 1), code(3, 0), code(3, 1)});
    return {first.high, second.high, first.low, second.low};
  }

  float terms_[kKeyStrips][4];  // scores, then exponents, then weights
  float top_[2] = {-infinity(), -infinity()};
  unsigned visible_[2] = {~0u, ~0u};
  float exponent_[2];
  float den_[4] = {};
  float sum_[4] = {};
  unsigned heaviest_[2] = {};
};

}  // namespace isobit::gpu
