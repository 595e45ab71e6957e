#pragma once

// The floating-point operations that the numerics may use. SIMD types overload the same names.

#include <cfloat>
#include <cstdint>

#if defined(__FAST_MATH__) || defined(__ASSOCIATIVE_MATH__) || defined(__RECIPROCAL_MATH__) || \
    defined(__NO_SIGNED_ZEROS__) || (defined(__FINITE_MATH_ONLY__) && __FINITE_MATH_ONLY__)
#error "isobit cannot be built with unsafe math flags: they change the bits of the logits"
#endif
static_assert(FLT_EVAL_METHOD == 0, "float arithmetic must round to binary32 after every step");

// Always inlined, so that the linker never holds a copy made for one instruction set.
#if defined(__CUDACC__) || defined(__HIP__)
#define ISOBIT_INLINE __host__ __device__ __forceinline__
#else
#define ISOBIT_INLINE [[gnu::always_inline]] inline
#endif

namespace isobit {

// at_least and at_most give `bound` when x is NaN. Which zero they give for two zeros differs
// between machines, so nothing may depend on it.
#ifdef __CUDA_ARCH__
ISOBIT_INLINE uint32_t bits_of(float x) { return __float_as_uint(x); }
ISOBIT_INLINE float float_from_bits(uint32_t bits) { return __uint_as_float(bits); }
ISOBIT_INLINE float fused(float a, float b, float c) { return __fmaf_rn(a, b, c); }
ISOBIT_INLINE float square_root(float x) { return __fsqrt_rn(x); }
ISOBIT_INLINE float ceiling(float x) { return ceilf(x); }
ISOBIT_INLINE float at_least(float x, float bound) { return fmaxf(x, bound); }
ISOBIT_INLINE float at_most(float x, float bound) { return fminf(x, bound); }
#else
ISOBIT_INLINE uint32_t bits_of(float x) { return __builtin_bit_cast(uint32_t, x); }
ISOBIT_INLINE float float_from_bits(uint32_t bits) { return __builtin_bit_cast(float, bits); }
ISOBIT_INLINE float fused(float a, float b, float c) { return __builtin_fmaf(a, b, c); }
ISOBIT_INLINE float square_root(float x) { return __builtin_sqrtf(x); }
ISOBIT_INLINE float ceiling(float x) { return __builtin_ceilf(x); }
ISOBIT_INLINE float at_least(float x, float bound) { return x > bound ? x : bound; }
ISOBIT_INLINE float at_most(float x, float bound) { return x < bound ? x : bound; }
#endif

inline constexpr uint32_t kInfinityBits = 0x7f800000;
ISOBIT_INLINE float quiet_nan() { return float_from_bits(0x7fc00000); }
ISOBIT_INLINE float infinity() { return float_from_bits(kInfinityBits); }

// Orders like |x|, with infinity and then NaN above every finite value.
ISOBIT_INLINE uint32_t magnitude_bits(float x) { return bits_of(x) & 0x7fffffff; }
ISOBIT_INLINE bool is_finite(float x) { return magnitude_bits(x) < kInfinityBits; }

ISOBIT_INLINE float zero_unless_above(float value, float x, float bound) {
  return x > bound ? value : 0.0f;
}

// +0 if |x| is below the bound. NaN stays.
ISOBIT_INLINE float zero_if_below(float x, float bound) {
  return float_from_bits(magnitude_bits(x)) < bound ? 0.0f : x;
}

// Adding this to a float of magnitude under 2^22 rounds it to an integer, ties to even, and leaves
// that integer in the low bits of the sum.
inline constexpr float kRounder = 12582912.0f;

ISOBIT_INLINE int32_t rounded_integer(float sum_with_rounder) {
  return static_cast<int32_t>(bits_of(sum_with_rounder) - bits_of(kRounder));
}

ISOBIT_INLINE int32_t round_to_even(float x) { return rounded_integer(x + kRounder); }

// x * 2^n, for n + kRounder and a result that is a normal number.
ISOBIT_INLINE float add_to_exponent(float x, float n_with_rounder) {
  return float_from_bits(bits_of(x) + (bits_of(n_with_rounder) << 23));
}

}  // namespace isobit
