#pragma once

// Long sums: both sides of a matmul have one scale for a row, so a dot product is one integer, in
// any order. Rows are padded with zeros to whole blocks.

#include "numerics/quantize.h"

namespace isobit {

inline constexpr int kLongBlock = 128;

// A longer row could overflow an int32 sum of products of signed bytes.
inline constexpr int kLongestRow = (1 << 17) - kLongBlock;
static_assert(int64_t{kLongestRow} * 128 * 128 <= INT32_MAX);

// r8 rotates each block, which spreads an outlier over all of it.

// Bit i says whether element i of a block is negated first. Without that, a block's mean would
// gather in one element. They are the first bits of pi's fraction.
ISOBIT_INLINE constexpr uint32_t rotation_signs(int word) {
  return word == 0 ? 0x243f6a88 : word == 1 ? 0x85a308d3 : word == 2 ? 0x13198a2e : 0x03707344;
}

ISOBIT_INLINE float with_rotation_sign(float x, int index) {
  return float_from_bits(bits_of(x) ^ rotation_signs(index / 32) >> index % 32 << 31);
}

// The Walsh-Hadamard transform, nearest pairs first. Twice over it multiplies by kLongBlock.
ISOBIT_INLINE void hadamard(float* block) {
  for (int stride = 1; stride < kLongBlock; stride *= 2) {
    for (int start = 0; start < kLongBlock; start += 2 * stride) {
      for (int i = start; i < start + stride; ++i) {
        const float first = block[i];
        const float second = block[i + stride];
        block[i] = first + second;
        block[i + stride] = first - second;
      }
    }
  }
}

ISOBIT_INLINE void rotate_block(float* block) {
  for (int i = 0; i < kLongBlock; ++i) block[i] = with_rotation_sign(block[i], i);
  hadamard(block);
}

// Rotating both sides multiplies their product by kLongBlock. The weights' scale takes that back.
inline constexpr float kRotatedWeightUnit = 1.0f / kLongBlock;

// q16 holds each block's codes to an L2 norm, so that a block's dot product fits int32.

inline constexpr float kBlockNorm = 46000.0f;
// Rounding adds at most sqrt(kLongBlock) / 2, and the float arithmetic less than 1.
inline constexpr int kMostBlockNorm = 46007;
static_assert(int64_t{kMostBlockNorm} * kMostBlockNorm <= INT32_MAX);

// Each square is rounded, and then adjacent sums are added in pairs.
ISOBIT_INLINE float block_squares(const float* block) {
  float sums[kLongBlock];
  for (int i = 0; i < kLongBlock; ++i) sums[i] = block[i] * block[i];
  for (int count = kLongBlock / 2; count > 0; count /= 2) {
    for (int i = 0; i < count; ++i) sums[i] = sums[2 * i] + sums[2 * i + 1];
  }
  return sums[0];
}

// From the magnitude bits of a row's largest element and of its largest block_squares.
ISOBIT_INLINE Quantizer q16_quantizer(uint32_t largest_bits, uint32_t squares_bits) {
  const float by_norm = square_root(float_from_bits(squares_bits)) * (kInt16Bound / kBlockNorm);
  const uint32_t norm_bits = magnitude_bits(by_norm);
  return quantizer_for(norm_bits > largest_bits ? norm_bits : largest_bits, kInt16Bound);
}

ISOBIT_INLINE int32_t code_by(const Quantizer& quantizer, float x) {
  return quantizer.multiplier == 0 ? 0 : round_to_even(x * quantizer.multiplier);
}

// The quantizers of r8 and of q16, for `count` floats in whole blocks. They return the scale.

// Leaves x rotated.
ISOBIT_INLINE float quantize_long_row(float* x, int count, int8_t* codes) {
  for (int at = 0; at < count; at += kLongBlock) rotate_block(x + at);
  const Quantizer quantizer = quantizer_for(largest_magnitude_bits(x, count), kInt8Bound);
  for (int i = 0; i < count; ++i) codes[i] = static_cast<int8_t>(code_by(quantizer, x[i]));
  return quantizer.scale;
}

ISOBIT_INLINE float quantize_long_row(const float* x, int count, int16_t* codes) {
  uint32_t most_squares = 0;
  for (int at = 0; at < count; at += kLongBlock) {
    const uint32_t squares = magnitude_bits(block_squares(x + at));
    most_squares = squares > most_squares ? squares : most_squares;
  }
  const Quantizer quantizer = q16_quantizer(largest_magnitude_bits(x, count), most_squares);
  for (int i = 0; i < count; ++i) codes[i] = static_cast<int16_t>(code_by(quantizer, x[i]));
  return quantizer.scale;
}

// `sum` is the exact dot product of the codes, rounded once to a float.
ISOBIT_INLINE float scale_long_sum(float sum, float weight_scale, float input_scale) {
  return sum * weight_scale * input_scale;
}

}  // namespace isobit
