#pragma once

// Our own elementary functions. `Real` is float, or a SIMD type with scalar.h's operations.

#include "numerics/scalar.h"

namespace isobit {

inline constexpr float kLog2E = 1.44269504f;
inline constexpr float kLn2 = 0.693147181f;

// At and below this, powers of two are zero.
inline constexpr float kLowestExponent = -64.0f;

// 2^x within 2e-7, for x <= 126. Zero for NaN.
template <class Real>
ISOBIT_INLINE Real power_of_two(Real x) {
  const Real whole_with_rounder = x + Real(kRounder);
  const Real fraction = x - (whole_with_rounder - Real(kRounder));
  Real sum = fused(Real(0.00132647355f), fraction, Real(0.00967151765f));
  sum = fused(sum, fraction, Real(0.0555073395f));
  sum = fused(sum, fraction, Real(0.240222424f));
  sum = fused(sum, fraction, Real(0.693147004f));
  sum = fused(sum, fraction, Real(1.0f));
  return zero_unless_above(add_to_exponent(sum, whole_with_rounder), x, Real(kLowestExponent));
}

// What power_of_two gives for a whole number n.
ISOBIT_INLINE float whole_power_of_two(float n) {
  return zero_unless_above(add_to_exponent(1.0f, n + kRounder), n, kLowestExponent);
}

// ln(x) for a positive normal x, accurate in relative terms near 1 too.
ISOBIT_INLINE float natural_log(float x) {
  const int32_t exponent = static_cast<int32_t>(bits_of(x) - bits_of(0.707106781f)) >> 23;
  const float mantissa = float_from_bits(bits_of(x) - (static_cast<uint32_t>(exponent) << 23));
  const float s = (mantissa - 1.0f) / (mantissa + 1.0f);
  const float s2 = s * s;
  const float series = fused(fused(fused(2.0f / 9, s2, 2.0f / 7), s2, 2.0f / 5), s2, 2.0f / 3);
  return fused(static_cast<float>(exponent), kLn2, s * fused(series, s2, 2.0f));
}

}  // namespace isobit
