#pragma once

// The softmax of one query over one tile.

#include "backends/cpu/kernels/reduce_lanes.h"
#include "backends/cpu/kv_layout.h"

namespace isobit::cpu::ISOBIT_ISA {

inline constexpr int kBlockColumns = kBlockPanels * kStripColumns;

// No lane is NaN.
ISOBIT_INLINE float largest_lane(Floats x) {
  return float_from_bits(reduce_lanes(Words(x.lanes), [](Words a, Words b) ISOBIT_INLINE_LAMBDA {
    return Words(at_least(FloatLanes(a), FloatLanes(b)).lanes);
  }));
}

// Adds up a float for each key, in the order that the numerics fix whatever the width of a vector.
class KeySums {
 public:
  // The keys of one tile of the next strip.
  ISOBIT_INLINE void add(int tile, Floats x) {
    for (int part = 0; part < kLanes / kPartLanes; ++part) {
      parts_[tile % kParts] +=
          load<Part>(reinterpret_cast<const float*>(&x.lanes) + part * kPartLanes);
    }
  }

  ISOBIT_INLINE float total() const {
    float lanes[kKeyLanes];
    __builtin_memcpy(lanes, parts_, sizeof lanes);
    return sum_key_lanes(lanes);
  }

 private:
  static constexpr int kPartLanes = kLanes < kKeyLanes ? kLanes : kKeyLanes;
  static constexpr int kParts = kKeyLanes / kPartLanes;
  using Part = float __attribute__((vector_size(4 * kPartLanes)));

  Part parts_[kParts] = {};
};

// Turns `keys` scores, of which [begin, end) are visible, into weight codes.
template <bool kMasked>
ISOBIT_INLINE Partial weigh(float* scores, const float* value_scales, int keys, int begin, int end,
                            float query_scale, int16_t* codes) {
  const auto visible = [&](int key, Floats x, float otherwise) ISOBIT_INLINE_LAMBDA {
    if constexpr (!kMasked) return x;
    const Ints index = lane_numbers() + key;
    return select((index >= begin) & (index < end), x, Floats(otherwise));
  };
  Floats top(-infinity());
  for (int key = 0; key < keys; key += kLanes) {
    top = at_least(visible(key, load_floats(scores + key), -infinity()), top);
  }
  const float exponent = tile_exponent(largest_lane(top), query_scale);

  KeySums den;
  KeySums weight_sum;
  Floats heaviest(0.0f);
  for (int strip = 0; strip < keys; strip += kStripColumns) {
    ISOBIT_UNROLL
    for (int tile = 0; tile < kPanelTiles; ++tile) {
      const int key = strip + tile * kLanes;
      const Floats e =
          power_of_two(fused(load_floats(scores + key), Floats(query_scale), Floats(-exponent)));
      const Floats weight = visible(key, e * load_floats(value_scales + key), 0);
      den.add(tile, visible(key, e, 0));
      weight_sum.add(tile, weight);
      heaviest = at_least(weight, heaviest);
      store(scores + key, weight);
    }
  }
  const TileResult tile =
      tile_result(exponent, den.total(), largest_lane(heaviest), weight_sum.total());

  const auto rounded = [&](int key) ISOBIT_INLINE_LAMBDA {
    return Words(
        weight_code_with_rounder(load_floats(scores + key), Floats(tile.inverse_unit)).lanes);
  };
  static_assert(kBlockColumns % (2 * kLanes) == 0);
  for (int key = 0; key < keys; key += 2 * kLanes) {
    const Words pairs = low_halves(rounded(key), rounded(key + kLanes));
    __builtin_memcpy(codes + key, &pairs, sizeof pairs);
  }
  return tile.partial;
}

}  // namespace isobit::cpu::ISOBIT_ISA
