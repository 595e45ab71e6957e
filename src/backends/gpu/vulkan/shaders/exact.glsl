// Float arithmetic with IEEE's results on every device: subnormals, signed zeros, infinities and
// NaNs included. No other shader code may use a float operator.
//
// An operation is the device's own where the probe found that right. Otherwise it is the device's
// own behind a guard, with software_floats.glsl for the inputs that it would get wrong. The forms
// for vec4 have one guard, and one copy of the slow path.
//
// The `_normal` forms have no guard. They are for code that has no subnormal operand or result, or
// that gives the same bits whether or not those are flushed to zero.
#ifndef EXACT_GLSL
#define EXACT_GLSL

#include "arithmetic_bits.h"
#include "software_floats.glsl"

// Only the probe's shader names another.
#ifndef ARITHMETIC_CONSTANT
#define ARITHMETIC_CONSTANT 101
#endif
layout(constant_id = ARITHMETIC_CONSTANT) const uint kArithmetic = 0u;
const bool kFmaIsFused = (kArithmetic & uint(kFusedFmaBit)) != 0u;
const bool kFmaKeepsSubnormals = (kArithmetic & uint(kSubnormalFmaBit)) != 0u;
const bool kSumsKeepSubnormals = (kArithmetic & uint(kSubnormalSumsBit)) != 0u;
const bool kComparesSubnormals = (kArithmetic & uint(kSubnormalComparisonsBit)) != 0u;
const bool kAddsZero = (kArithmetic & uint(kAddsZeroBit)) != 0u;
const bool kWidensSubnormalHalves = (kArithmetic & uint(kSubnormalHalvesBit)) != 0u;

#define NORMAL_OPERATOR(Real, name, op) \
  Real name(Real a, Real b) {           \
    precise Real result = a op b;       \
    return result;                      \
  }
#define NORMAL_OPERATORS(Real)           \
  NORMAL_OPERATOR(Real, plus_normal, +)  \
  NORMAL_OPERATOR(Real, minus_normal, -) \
  NORMAL_OPERATOR(Real, times_normal, *)
NORMAL_OPERATORS(float)
NORMAL_OPERATORS(vec2)
NORMAL_OPERATORS(vec4)

// These give `bound` when x is NaN, as GLSL's min and max need not. They are NMax and NMin.
spirv_instruction(set = "GLSL.std.450", id = 80) float at_least_normal(float x, float bound);
spirv_instruction(set = "GLSL.std.450", id = 80) vec4 at_least_normal(vec4 x, vec4 bound);
spirv_instruction(set = "GLSL.std.450", id = 79) float at_most_normal(float x, float bound);
spirv_instruction(set = "GLSL.std.450", id = 79) vec4 at_most_normal(vec4 x, vec4 bound);

// glslang leaves NoContraction off an fma, so it is added when the shader is loaded.
float native_fma(float a, float b, float c) { return fma(a, b, c); }
vec4 native_fma(vec4 a, vec4 b, vec4 c) { return fma(a, b, c); }

float fused_normal(float a, float b, float c) {
  return kFmaIsFused ? native_fma(a, b, c) : software_fused(a, b, c);
}
vec2 fused_normal(vec2 a, vec2 b, vec2 c) {
  return vec2(fused_normal(a.x, b.x, c.x), fused_normal(a.y, b.y, c.y));
}

// Sets `result` to `first`, which reads the x of each operand, for every element in turn.
#define EACH_OF_FOUR(result, first, turn_operands)        \
  [[dont_unroll]] for (int turn = 0; turn < 4; ++turn) {  \
    result = vec4(result.yzw, first);                     \
    turn_operands;                                        \
  }

vec4 fused_normal(vec4 a, vec4 b, vec4 c) {
  vec4 result = native_fma(a, b, c);
  if (!kFmaIsFused) {
    EACH_OF_FOUR(result, software_fused(a.x, b.x, c.x), (a = a.yzwx, b = b.yzwx, c = c.yzwx))
  }
  return result;
}

// Beside 2^-100 or more, a subnormal is lost in the rounding, and cancelling leaves none.
float plus(float a, float b) {
  float sum = plus_normal(a, b);
  if (!kAddsZero && bits_of(sum) == kSignBit) sum = float_from_bits(bits_of(a) & bits_of(b));
  if (!kSumsKeepSubnormals) {
    if (max(magnitude_bits(a), magnitude_bits(b)) < bits_of(TWO_TO(-100))) sum = sum_of_tiny(a, b);
  }
  return sum;
}
vec4 plus(vec4 a, vec4 b) {
  vec4 sum = plus_normal(a, b);
  if (!kAddsZero)
    sum = mix(sum, float_from_bits(bits_of(a) & bits_of(b)), equal(bits_of(sum), uvec4(kSignBit)));
  if (!kSumsKeepSubnormals) {
    if (any(lessThan(abs(sum), vec4(TWO_TO(-98))))) {
      EACH_OF_FOUR(sum, plus(a.x, b.x), (a = a.yzwx, b = b.yzwx))
    }
  }
  return sum;
}
float minus(float a, float b) { return plus(a, negated(b)); }
vec4 minus(vec4 a, vec4 b) { return plus(a, negated(b)); }

// Any flushing makes the product zero or NaN.
float times(float a, float b) {
  float product = times_normal(a, b);
  if (!kSumsKeepSubnormals) {
    if (!(abs(product) >= TWO_TO(-126)) && min(magnitude_bits(a), magnitude_bits(b)) != 0u)
      product = software_times(a, b);
  }
  return product;
}
vec4 times(vec4 a, vec4 b) {
  vec4 product = times_normal(a, b);
  if (!kSumsKeepSubnormals) {
    if (!all(greaterThanEqual(abs(product), vec4(TWO_TO(-126))))) {
      EACH_OF_FOUR(product, times(a.x, b.x), (a = a.yzwx, b = b.yzwx))
    }
  }
  return product;
}

// A subnormal addend matters even to a large result, where it breaks a tie.
bool fma_may_have_flushed(float a, float b, float c, float result) {
  const uint least_factor = min(2u * bits_of(a) - 1u, 2u * bits_of(b) - 1u);
  const bool subnormal_operand =
      min(least_factor, 2u * bits_of(c) - 1u) < 2u * kLeastNormalBits - 1u;
  const bool vanished = magnitude_bits(result) < kLeastNormalBits;
  const bool has_product = min(magnitude_bits(a), magnitude_bits(b)) != 0u;
  return subnormal_operand || vanished && has_product;
}

// Most are cleared by a shorter test, which a zero fails too.
#define LEAST_SIZE(a, b, c, d) \
  at_most_normal(at_most_normal(abs(a), abs(b)), at_most_normal(abs(c), abs(d)))

bool fma_is_suspect(float a, float b, float c, float result) {
  if (!kFmaIsFused || kFmaKeepsSubnormals) return !kFmaIsFused;
  if (LEAST_SIZE(a, b, c, result) >= TWO_TO(-126)) return false;
  return fma_may_have_flushed(a, b, c, result);
}
bool fma_is_suspect(vec4 a, vec4 b, vec4 c, vec4 result) {
  if (!kFmaIsFused || kFmaKeepsSubnormals) return !kFmaIsFused;
  const vec4 least = LEAST_SIZE(a, b, c, result);
  if (LEAST_SIZE(least.x, least.y, least.z, least.w) >= TWO_TO(-126)) return false;
  return any(bvec4(
      fma_may_have_flushed(a.x, b.x, c.x, result.x), fma_may_have_flushed(a.y, b.y, c.y, result.y),
      fma_may_have_flushed(a.z, b.z, c.z, result.z), fma_may_have_flushed(a.w, b.w, c.w, result.w)));
}

float fused(float a, float b, float c) {
  const float result = native_fma(a, b, c);
  return fma_is_suspect(a, b, c, result) ? software_fused(a, b, c) : result;
}
vec4 fused(vec4 a, vec4 b, vec4 c) {
  vec4 result = native_fma(a, b, c);
  if (fma_is_suspect(a, b, c, result)) {
    EACH_OF_FOUR(result, software_fused(a.x, b.x, c.x), (a = a.yzwx, b = b.yzwx, c = c.yzwx))
  }
  return result;
}

// One Newton step, and then a proof: the quotient is the nearest float if what it leaves of `a` is
// under |b| times half its last place. So nothing rests on the approximation. The proof fails for
// one quotient in a million, and for whatever is zero, tiny or not finite.
bool divides_quickly(float a, float b, out float quotient) {
  const float inverse = rough_inverse(b);
  const float rough = times_normal(a, inverse);
  quotient = native_fma(native_fma(-b, rough, a), inverse, rough);
  const float left = abs(native_fma(-b, quotient, a));
  const float bound = times_normal(abs(b), float_from_bits(bits_of(quotient) & kInfinityBits));
  return native_fma(left, TWO_TO(24), TWO_TO(-100)) < bound;
}

float divided(float a, float b) {
  float quotient;
  if (!divides_quickly(a, b, quotient) || !kFmaIsFused) quotient = software_divided(a, b);
  return quotient;
}
vec4 divided(vec4 a, vec4 b) {
  vec4 quotient;
  const bvec4 proved =
      bvec4(divides_quickly(a.x, b.x, quotient.x), divides_quickly(a.y, b.y, quotient.y),
            divides_quickly(a.z, b.z, quotient.z), divides_quickly(a.w, b.w, quotient.w));
  if (!all(proved) || !kFmaIsFused) {
    EACH_OF_FOUR(quotient, software_divided(a.x, b.x), (a = a.yzwx, b = b.yzwx))
  }
  return quotient;
}

// Roots are taken once for a row, and this is hardly longer than a proved Newton step.
float root(float x) { return software_root(x); }

// a > b.
bool is_above(float a, float b) {
  if (kComparesSubnormals) return a > b;
  const int x = int(magnitude_bits(a));
  const int y = int(magnitude_bits(b));
  const bool ordered = (bits_of(a) >= kSignBit ? -x : x) > (bits_of(b) >= kSignBit ? -y : y);
  return ordered && uint(max(x, y)) <= kInfinityBits;
}

float at_least(float x, float bound) {
  if (kComparesSubnormals) return at_least_normal(x, bound);
  return float_from_bits(is_above(x, bound) ? bits_of(x) : bits_of(bound));
}
float at_most(float x, float bound) {
  if (kComparesSubnormals) return at_most_normal(x, bound);
  return float_from_bits(is_above(bound, x) ? bits_of(x) : bits_of(bound));
}
vec4 at_least(vec4 x, vec4 bound) {
  return vec4(at_least(x.x, bound.x), at_least(x.y, bound.y), at_least(x.z, bound.z),
              at_least(x.w, bound.w));
}
vec4 at_most(vec4 x, vec4 bound) {
  return vec4(at_most(x.x, bound.x), at_most(x.y, bound.y), at_most(x.z, bound.z),
              at_most(x.w, bound.w));
}

// The sign is put back, since a driver without the instruction may lose that of a zero.
float ceiling(float x) {
  const uint bits = bits_of(x);
  return float_from_bits(bits - 1u < kLeastNormalBits ? bits_of(1.0)
                                                      : bits_of(ceil(x)) | bits & kSignBit);
}

// For a magnitude under 2^22.
int round_to_even(float x) { return rounded_integer(plus_normal(x, kRounder)); }

// The probe refuses a device that does not round these to nearest even.
float to_float(int x) { return float(x); }
float to_float(uint x) { return float(x); }
vec4 to_float(ivec4 x) { return vec4(x); }

// Drivers make these of two conversions, which may round twice.
float to_float(uint64_t x) {
  const int spare = 32 - (findMSB(uint(x >> 32)) + 1);
  const uint kept = sticky_high_word(x << spare);
  return float_from_bits(bits_of(float(kept)) + (uint(32 - spare) << 23));
}
float to_float(int64_t x) {
  return float_from_bits(bits_of(to_float(uint64_t(abs(x)))) | (x < 0 ? kSignBit : 0u));
}

// The low half, then the high one.
vec2 halves_to_f32(uint halves) {
  if (kWidensSubnormalHalves) return unpackHalf2x16(halves);
  return vec2(software_f16_to_f32(halves), software_f16_to_f32(halves >> 16));
}
// Of the low 16 bits.
float f16_to_f32(uint half_bits) { return halves_to_f32(half_bits).x; }

#endif
