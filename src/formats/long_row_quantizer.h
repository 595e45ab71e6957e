#pragma once

// quantize_long_row of numerics/long_sums.h, on vectors of any width. It gives the same bytes.

#include <utility>

#include "base/arithmetic.h"
#include "formats/block.h"
#include "numerics/long_sums.h"

namespace isobit {

// `Floats` is a vector of the compiler's.
template <class Floats>
class LongRowQuantizer {
 public:
  // Writes the codes of `columns` floats and of their padding, and returns the scale. `scratch` has
  // room for as many floats, and may be `x`.
  ISOBIT_INLINE static float quantize(TensorType type, const float* x, int columns, float* scratch,
                                      uint8_t* codes) {
    return type == TensorType::r8
               ? quantize_r8(x, columns, scratch, reinterpret_cast<int8_t*>(codes))
               : quantize_q16(x, columns, reinterpret_cast<int16_t*>(codes));
  }

 private:
  using Bits = decltype(Floats{} < Floats{});
  static constexpr int kLanes = sizeof(Floats) / sizeof(float);
  using Lanes = std::make_integer_sequence<int, kLanes>;
  static constexpr int kVectors = kLongBlock / kLanes;
  using Block = Floats[kVectors];

  ISOBIT_INLINE static void load_block(const float* x, int left, Block& block) {
    float padded[kLongBlock];
    if (left < kLongBlock) {
      __builtin_memset(padded, 0, sizeof padded);
      __builtin_memcpy(padded, x, left * sizeof(float));
      x = padded;
    }
#pragma GCC unroll 32
    for (int i = 0; i < kVectors; ++i) __builtin_memcpy(&block[i], x + i * kLanes, sizeof(Floats));
  }

  template <int kDistance, int... kLane>
  ISOBIT_INLINE static Floats swapped(Floats x, std::integer_sequence<int, kLane...> /*lanes*/) {
    return __builtin_shufflevector(x, x, (kLane ^ kDistance)...);
  }

  template <int... kLane>
  ISOBIT_INLINE static Floats adjacent_sums(Floats a, Floats b,
                                            std::integer_sequence<int, kLane...> /*lanes*/) {
    return __builtin_shufflevector(a, b, (2 * kLane)...) +
           __builtin_shufflevector(a, b, (2 * kLane + 1)...);
  }

  // Negates each lane whose bit is set.
  template <int... kLane>
  ISOBIT_INLINE static Floats negated(Floats x, uint32_t bits,
                                      std::integer_sequence<int, kLane...> /*lanes*/) {
    return Floats(Bits(x) ^ Bits{static_cast<int32_t>(bits >> kLane << 31)...});
  }

  template <int kStride = 1>
  ISOBIT_INLINE static Floats hadamard_of_lanes(Floats x) {
    if constexpr (kStride == kLanes) {
      return x;
    } else {
      constexpr uint32_t kSecondsOfPairs = ~(UINT32_MAX / ((1u << kStride) + 1));
      return hadamard_of_lanes<2 * kStride>(swapped<kStride>(x, Lanes{}) +
                                            negated(x, kSecondsOfPairs, Lanes{}));
    }
  }

  // Every lane gets the total.
  template <int kStride = 1>
  ISOBIT_INLINE static Floats sum_of_lanes(Floats x) {
    if constexpr (kStride == kLanes) {
      return x;
    } else {
      return sum_of_lanes<2 * kStride>(x + swapped<kStride>(x, Lanes{}));
    }
  }

  template <int kCount>
  ISOBIT_INLINE static Floats sums_of_squares(const Floats* x) {
    if constexpr (kCount == 1) {
      return *x * *x;
    } else {
      return adjacent_sums(sums_of_squares<kCount / 2>(x),
                           sums_of_squares<kCount / 2>(x + kCount / 2), Lanes{});
    }
  }

  ISOBIT_INLINE static Bits larger(Bits a, Bits b) { return a > b ? a : b; }

  template <int kCount>
  ISOBIT_INLINE static Bits largest_magnitudes(const Floats* x) {
    if constexpr (kCount == 1) {
      return Bits(*x) & INT32_MAX;
    } else {
      return larger(largest_magnitudes<kCount / 2>(x),
                    largest_magnitudes<kCount / 2>(x + kCount / 2));
    }
  }

  ISOBIT_INLINE static uint32_t largest_lane(Bits bits) {
    int32_t largest = 0;
    for (int lane = 0; lane < kLanes; ++lane) largest = bits[lane] > largest ? bits[lane] : largest;
    return largest;
  }

  ISOBIT_INLINE static void rotate(Block& block) {
#pragma GCC unroll 32
    for (int i = 0; i < kVectors; ++i) {
      const uint32_t signs = rotation_signs(i * kLanes / 32) >> i * kLanes % 32;
      block[i] = hadamard_of_lanes(negated(block[i], signs, Lanes{}));
    }
#pragma GCC unroll 8
    for (int level = 0; level < __builtin_ctz(kVectors); ++level) {
#pragma GCC unroll 32
      for (int i = 0; i < kVectors; ++i) {
        const int partner = i ^ 1 << level;
        if (partner < i) continue;
        const Floats first = block[i];
        block[i] = first + block[partner];
        block[partner] = first - block[partner];
      }
    }
  }

  template <class Code>
  ISOBIT_INLINE static float write_codes(const float* __restrict x, int count, Quantizer quantizer,
                                         Code* __restrict codes) {
    const int written = quantizer.multiplier == 0 ? 0 : count;
    for (int i = 0; i < written; ++i)
      codes[i] = static_cast<Code>(round_to_even(x[i] * quantizer.multiplier));
    for (int i = written; i < round_up(count, kLongBlock); ++i) codes[i] = 0;
    return quantizer.scale;
  }

  ISOBIT_INLINE static float quantize_r8(const float* x, int columns, float* rotated,
                                         int8_t* codes) {
    Bits largest{};
    for (int at = 0; at < columns; at += kLongBlock) {
      Block block;
      load_block(x + at, columns - at, block);
      rotate(block);
      largest = larger(largest, largest_magnitudes<kVectors>(block));
#pragma GCC unroll 32
      for (int i = 0; i < kVectors; ++i)
        __builtin_memcpy(rotated + at + i * kLanes, &block[i], sizeof(Floats));
    }
    return write_codes(rotated, round_up(columns, kLongBlock),
                       quantizer_for(largest_lane(largest), kInt8Bound), codes);
  }

  ISOBIT_INLINE static float quantize_q16(const float* x, int columns, int16_t* codes) {
    Bits largest{};
    Bits most_squares{};
    for (int at = 0; at < columns; at += kLongBlock) {
      Block block;
      load_block(x + at, columns - at, block);
      largest = larger(largest, largest_magnitudes<kVectors>(block));
      const Floats squares = sum_of_lanes(sums_of_squares<kVectors>(block));
      most_squares = larger(most_squares, largest_magnitudes<1>(&squares));
    }
    return write_codes(x, columns, q16_quantizer(largest_lane(largest), most_squares[0]), codes);
  }
};

// A row of weights' scale, from the quantizer's.
ISOBIT_INLINE float long_weight_scale(TensorType type, float scale) {
  return type == TensorType::r8 ? scale * kRotatedWeightUnit : scale;
}

}  // namespace isobit
