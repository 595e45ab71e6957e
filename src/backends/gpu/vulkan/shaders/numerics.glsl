// The functions of src/numerics, step for step. numerics_constants.cmake copies its constants, and
// each function's coefficients in the order in which they are written there.
#ifndef NUMERICS_GLSL
#define NUMERICS_GLSL

#include "exact.glsl"

// 2^x, for x <= 126. A subnormal x or fraction gives 1, flushed or not. Where fma is long, a loop
// keeps it to one copy.
float power_of_two(float x) {
  const float whole_with_rounder = plus_normal(x, kRounder);
  const float fraction = minus_normal(x, minus_normal(whole_with_rounder, kRounder));
  float sum = kPowerOfTwoTerms[0];
  if (kFmaIsFused) {
    [[unroll]] for (int i = 1; i < 5; ++i) sum = native_fma(sum, fraction, kPowerOfTwoTerms[i]);
    sum = native_fma(sum, fraction, 1.0);
  } else {
    vec4 terms =
        vec4(kPowerOfTwoTerms[1], kPowerOfTwoTerms[2], kPowerOfTwoTerms[3], kPowerOfTwoTerms[4]);
    [[dont_unroll]] for (int i = 0; i < 5; ++i) {
      sum = fused_normal(sum, fraction, terms.x);
      terms = vec4(terms.yzw, 1.0);
    }
  }
  return x > kLowestExponent ? add_to_exponent(sum, whole_with_rounder) : 0.0;
}

vec4 power_of_two(vec4 x) {
  if (kFmaIsFused)
    return vec4(power_of_two(x.x), power_of_two(x.y), power_of_two(x.z), power_of_two(x.w));
  EACH_OF_FOUR(x, power_of_two(x.x), )
  return x;
}

float whole_power_of_two(float n) {
  return n > kLowestExponent ? add_to_exponent(1.0, plus_normal(n, kRounder)) : 0.0;
}

// For a positive normal x. `s` is zero or at least 2^-26, so nothing is subnormal.
float natural_log(float x) {
  const int exponent = int(bits_of(x) - bits_of(kNaturalLogTerms[0])) >> 23;
  const float mantissa = float_from_bits(bits_of(x) - (uint(exponent) << 23));
  const float s = divided(minus_normal(mantissa, 1.0), plus_normal(mantissa, 1.0));
  const float s2 = times_normal(s, s);
  float series = fused_normal(2.0 / 9, s2, 2.0 / 7);
  series = fused_normal(fused_normal(series, s2, 2.0 / 5), s2, 2.0 / 3);
  return fused_normal(to_float(exponent), kLn2, times_normal(s, fused_normal(series, s2, 2.0)));
}

// fma(x, 0, result), in bits, since a driver may drop a product with zero.
float nan_unless_finite(float x, float result) {
  const uint bits = bits_of(result) == kSignBit ? bits_of(x) & kSignBit : bits_of(result);
  return float_from_bits(is_finite(x) ? bits : bits_of(quiet_nan()));
}
vec4 nan_unless_finite(vec4 x, vec4 result) {
  return vec4(nan_unless_finite(x.x, result.x), nan_unless_finite(x.y, result.y),
              nan_unless_finite(x.z, result.z), nan_unless_finite(x.w, result.w));
}

// The function `kind` of x, times `up`. An exponent or a square that is subnormal acts as zero
// does, so those need no guard.
#define ACTIVATE(Real)                                                                            \
  Real activate(int kind, Real x, Real up, float limit) {                                         \
    const Real one = Real(1.0);                                                                   \
    const Real square = times_normal(x, x);                                                       \
    const Real gate = kind == kClampedSilu ? at_most(x, Real(limit)) : x;                         \
    Real slope = Real(-kLog2E);                                                                   \
    if (kind == kGeluTanh)                                                                        \
      slope = fused_normal(square, Real(kActivateTerms[0]), Real(kActivateTerms[1]));             \
    if (kind == kGeluErf) {                                                                       \
      slope = Real(kNormalLogOddsTerms[0]);                                                       \
      for (int i = 1; i < kNormalLogOddsTerms.length(); ++i) {                                    \
        slope = fused_normal(slope, at_most_normal(square, Real(36.0)),                           \
                             Real(kNormalLogOddsTerms[i]));                                       \
      }                                                                                           \
    }                                                                                             \
    if (kind == kSoftCap) slope = Real(divided(-2 * kLog2E, limit));                              \
    if (kind == kClampedSilu) slope = Real(times_normal(kActivateTerms[2], kLog2E));              \
    const Real exponent = kind == kSoftCap ? times(gate, slope) : times_normal(gate, slope);      \
    const Real power = power_of_two(at_most_normal(exponent, Real(64.0)));                        \
    const Real numerator = kind == kSoftCap ? minus_normal(one, power)                            \
                           : kind == kSigmoid ? one : gate;                                       \
    Real result = divided(numerator, plus_normal(one, power));                                    \
    if (kind == kClampedSilu) {                                                                   \
      const Real clamped = at_least(at_most(up, Real(limit)), Real(negated(limit)));              \
      return nan_unless_finite(plus(x, up), times(result, plus_normal(clamped, one)));            \
    }                                                                                             \
    if (kind == kSoftCap) result = times(result, Real(limit));                                    \
    if (kind == kSoftCap || kind == kSigmoid) result = nan_unless_finite(x, result);              \
    return times(result, up);                                                                     \
  }
ACTIVATE(float)
ACTIVATE(vec4)

// Larger for a higher logit. -0 ranks as +0.
uint rank_of(float logit) {
  const uint bits = bits_of(logit);
  return bits > kSignBit ? ~bits : bits | kSignBit;
}

// A difference so small that flushing changes it gives 1 either way.
float relative_probability(float logit, float top_logit) {
  return power_of_two(times_normal(minus_normal(logit, top_logit), kLog2E));
}

float rms_factor(float squares, int count, float epsilon) {
  return divided(1.0, root(plus(divided(squares, to_float(count)), epsilon)));
}

// Codes are round_to_even(x * multiplier), or all zero if the multiplier is.
struct Quantizer {
  float scale;
  float multiplier;
};

bool is_quantizable(uint largest_bits) {
  return largest_bits >= bits_of(TWO_TO(-60)) && largest_bits < kInfinityBits;
}

float unquantizable_scale(uint largest_bits) {
  return largest_bits >= kInfinityBits ? quiet_nan() : 0.0;
}

// `bound` is kInt8Bound or kInt16Bound.
Quantizer quantizer_for(uint largest_bits, float bound) {
  const bool quantizable = is_quantizable(largest_bits);
  const float largest = quantizable ? float_from_bits(largest_bits) : 1.0;
  const float scale = times_normal(largest, bound == kInt8Bound ? 1 / kInt8Bound : 1 / kInt16Bound);
  const float multiplier = divided(bound, largest);
  return Quantizer(quantizable ? scale : unquantizable_scale(largest_bits),
                   quantizable ? multiplier : 0.0);
}

// A multiplier is under 2^76, so a subnormal x or product gives 0 either way.
int code_by(Quantizer quantizer, float x) {
  const int code = round_to_even(times_normal(x, quantizer.multiplier));
  return quantizer.multiplier == 0.0 ? 0 : code;
}

// It is 2^-126 at the least.
float head_prescale(uint largest_bits) {
  return float_from_bits((255u - (largest_bits >> 23)) << 23);
}

// The norm is at least 2, and a quantizable head's largest element 2^-60.
Quantizer head_quantizer(uint largest_bits, float squares) {
  const float norm = root(squares);
  const float undo_prescale = float_from_bits(((largest_bits >> 23) - 1u) << 23);
  return Quantizer(times_normal(times_normal(norm, 1 / kHeadNorm), undo_prescale),
                   divided(kHeadNorm, norm));
}

#endif
