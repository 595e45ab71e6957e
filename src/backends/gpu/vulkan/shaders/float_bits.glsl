// What is done to a float's bits alone, and so is the same on every device.
#ifndef FLOAT_BITS_GLSL
#define FLOAT_BITS_GLSL

#include "numerics_constants.glsl"
#include "prelude.glsl"

// GLSL has no hexadecimal floats. The compiler folds this for a constant n.
#define TWO_TO(n) exp2(float(n))

const uint kSignBit = 0x80000000u;
const uint kLeastNormalBits = 0x00800000u;

uint bits_of(float x) { return floatBitsToUint(x); }
uvec4 bits_of(vec4 x) { return floatBitsToUint(x); }
float float_from_bits(uint bits) { return uintBitsToFloat(bits); }
vec4 float_from_bits(uvec4 bits) { return uintBitsToFloat(bits); }

// Orders like |x|, with infinity and then NaN above every finite value.
uint magnitude_bits(float x) { return bits_of(x) & ~kSignBit; }
uvec4 magnitude_bits(vec4 x) { return bits_of(x) & ~kSignBit; }
bool is_finite(float x) { return magnitude_bits(x) < kInfinityBits; }
bool is_subnormal(float x) { return 2u * bits_of(x) - 1u < 2u * kLeastNormalBits - 1u; }

float quiet_nan() { return float_from_bits(0x7fc00000u); }
float infinity() { return float_from_bits(kInfinityBits); }

// A driver may take -x for 0 - x, or flush it.
float negated(float x) { return float_from_bits(bits_of(x) ^ kSignBit); }
vec4 negated(vec4 x) { return float_from_bits(bits_of(x) ^ kSignBit); }

// +0 if |x| is below the bound, which is positive. NaN stays.
float zero_if_below(float x, float bound) {
  return float_from_bits(magnitude_bits(x) < bits_of(bound) ? 0u : bits_of(x));
}

int rounded_integer(float sum_with_rounder) {
  return int(bits_of(sum_with_rounder) - bits_of(kRounder));
}

// x * 2^n, for n + kRounder and a result that is a normal number.
float add_to_exponent(float x, float n_with_rounder) {
  return float_from_bits(bits_of(x) + (bits_of(n_with_rounder) << 23));
}

// Of the low 16 bits.
float bf16_to_f32(uint half_bits) { return float_from_bits(half_bits << 16); }

#endif
