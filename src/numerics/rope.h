#pragma once

// Rotary angles, in double precision from the basic operations alone.

#include "numerics/functions.h"

namespace isobit {

inline constexpr double kTwoPi = 6.283185307179586;

ISOBIT_INLINE double nearest_whole(double x) { return (x + 0x1.8p52) - 0x1.8p52; }

// base^exponent, for a finite base >= 1 and an exponent in [-1, 0].
ISOBIT_INLINE double fractional_power(double base, double exponent) {
  constexpr double kLogOfTwo = 0.6931471805599453;
  double log_base = 0;
  for (; base > 1.5; base *= 0.5) log_base += 1;
  const double s = (base - 1) / (base + 1);
  double series = 0;
  for (int n = 29; n >= 1; n -= 2) series = series * (s * s) + 1.0 / n;
  const double log2_result = (log_base + 2 * s * series / kLogOfTwo) * exponent;

  const double whole = nearest_whole(log2_result);
  const double rest = (log2_result - whole) * kLogOfTwo;
  double result = 1;
  for (int n = 16; n >= 1; --n) result = 1 + result * rest / n;
  for (int n = static_cast<int>(whole); n < 0; ++n) result *= 0.5;
  return result;
}

// Rotated pairs are scaled by base * (1 + growth * ln(1 + floor(position / period))).
struct RopeMagnitude {
  ISOBIT_INLINE float at(int position) const {
    const int periods = position / period;
    return base * fused(growth, natural_log(static_cast<float>(1 + periods)), 1.0f);
  }

  float base = 1;
  float growth = 0;
  int period = 1;
};

struct Rotation {
  float cos;
  float sin;
};

// Working in turns makes the range reduction exact.
ISOBIT_INLINE Rotation rotation_at(int position, double turns_per_position, float magnitude) {
  const double quarters = position * turns_per_position * 4;
  const double whole_quarters = nearest_whole(quarters);
  const double x = (quarters - whole_quarters) * (kTwoPi / 4);
  const double x2 = x * x;
  const auto term = [x2](double rest, double reciprocal) { return 1 - rest * (x2 * reciprocal); };
  double sine = term(term(term(1, 1.0 / 110), 1.0 / 72), 1.0 / 42);
  sine = x * term(term(sine, 1.0 / 20), 1.0 / 6) * magnitude;
  double cosine = term(term(term(1, 1.0 / 132), 1.0 / 90), 1.0 / 56);
  cosine = term(term(term(cosine, 1.0 / 30), 1.0 / 12), 1.0 / 2) * magnitude;
  const auto c = static_cast<float>(cosine);
  const auto s = static_cast<float>(sine);
  const auto quadrant = static_cast<int64_t>(whole_quarters);
  const Rotation turned = (quadrant & 1) != 0 ? Rotation{-s, c} : Rotation{c, s};
  return (quadrant & 2) != 0 ? Rotation{-turned.cos, -turned.sin} : turned;
}

ISOBIT_INLINE float rotated_first(float first, float second, Rotation rotation) {
  return fused(first, rotation.cos, -(second * rotation.sin));
}

ISOBIT_INLINE float rotated_second(float first, float second, Rotation rotation) {
  return fused(first, rotation.sin, second * rotation.cos);
}

// Which elements of a head rotate together: (2i, 2i + 1), or (i, i + pairs).
enum class RopePairing { adjacent, halves };

// Elements past the last pair are copied.
ISOBIT_INLINE void rotate_head(const float* __restrict x, int size, const Rotation* rotations,
                               int pairs, RopePairing pairing, float* __restrict out) {
  if (pairing == RopePairing::adjacent) {
    for (int i = 0; i < pairs; ++i) {
      out[2 * i] = rotated_first(x[2 * i], x[2 * i + 1], rotations[i]);
      out[2 * i + 1] = rotated_second(x[2 * i], x[2 * i + 1], rotations[i]);
    }
  } else {
    for (int i = 0; i < pairs; ++i) {
      out[i] = rotated_first(x[i], x[pairs + i], rotations[i]);
      out[pairs + i] = rotated_second(x[i], x[pairs + i], rotations[i]);
    }
  }
  for (int i = 2 * pairs; i < size; ++i) out[i] = x[i];
}

}  // namespace isobit
