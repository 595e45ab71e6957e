#pragma once

// The quantizers: floats to integer codes and one scale.

#include "numerics/reduce.h"

namespace isobit {

inline constexpr float kInt8Bound = 127.0f;
// Not 32767: within this bound a code splits into two signed bytes, for int8 hardware.
inline constexpr float kInt16Bound = 32639.0f;
// With norms near this, a dot product of any length fits in int32.
inline constexpr float kHeadNorm = 32000.0f;

// Codes are round_to_even(x * multiplier), or all zero if the multiplier is.
struct Quantizer {
  float scale;
  float multiplier;
};

ISOBIT_INLINE uint32_t largest_magnitude_bits(const float* x, int count) {
  uint32_t largest = 0;
  for (int i = 0; i < count; ++i) {
    const uint32_t magnitude = magnitude_bits(x[i]);
    largest = magnitude > largest ? magnitude : largest;
  }
  return largest;
}

ISOBIT_INLINE bool is_quantizable(uint32_t largest_bits) {
  return largest_bits >= bits_of(0x1p-60f) && largest_bits < kInfinityBits;
}

ISOBIT_INLINE float unquantizable_scale(uint32_t largest_bits) {
  return largest_bits >= kInfinityBits ? quiet_nan() : 0.0f;
}

ISOBIT_INLINE Quantizer quantizer_for(uint32_t largest_bits, float bound) {
  if (!is_quantizable(largest_bits)) return {unquantizable_scale(largest_bits), 0.0f};
  const float largest = float_from_bits(largest_bits);
  return {largest * (1.0f / bound), bound / largest};
}

// Codes within +-bound. Returns the scale.
ISOBIT_INLINE float quantize_by_largest(const float* x, int count, float bound, int16_t* codes) {
  const Quantizer quantizer = quantizer_for(largest_magnitude_bits(x, count), bound);
  if (quantizer.multiplier == 0) {
    for (int i = 0; i < count; ++i) codes[i] = 0;
  } else {
    for (int i = 0; i < count; ++i) codes[i] = round_to_even(x[i] * quantizer.multiplier);
  }
  return quantizer.scale;
}

// The power of two that brings the largest element into [2, 4), so that no square overflows.
ISOBIT_INLINE float head_prescale(uint32_t largest_bits) {
  return float_from_bits((255 - (largest_bits >> 23)) << 23);
}

// For prescaled elements whose squares sum to `squares`. The scale undoes the prescale too.
ISOBIT_INLINE Quantizer head_quantizer(uint32_t largest_bits, float squares) {
  const float norm = square_root(squares);
  const float undo_prescale = float_from_bits(((largest_bits >> 23) - 1) << 23);
  return {norm * (1.0f / kHeadNorm) * undo_prescale, kHeadNorm / norm};
}

// Codes whose L2 norm is about kHeadNorm, for a query or a key. Returns the scale.
ISOBIT_INLINE float quantize_by_norm(const float* x, int count, int16_t* codes) {
  const uint32_t largest = largest_magnitude_bits(x, count);
  if (!is_quantizable(largest)) {
    for (int i = 0; i < count; ++i) codes[i] = 0;
    return unquantizable_scale(largest);
  }
  const float prescale = head_prescale(largest);
  const Quantizer quantizer = head_quantizer(largest, sum_of_squares(x, count, prescale));
  for (int i = 0; i < count; ++i) codes[i] = round_to_even(x[i] * prescale * quantizer.multiplier);
  return quantizer.scale;
}

}  // namespace isobit
