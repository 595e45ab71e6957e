#pragma once

// AVX2, with or without AVX-VNNI. simd_portable.h says what each of these means.

#include <immintrin.h>

#define ISOBIT_LANES 8
#include "backends/cpu/kernels/gather_eight.h"
#include "backends/cpu/kernels/vectors.h"

#define ISOBIT_UNROLL _Pragma("GCC unroll 16")

namespace isobit::cpu::ISOBIT_ISA {

inline constexpr int kRegisters = 16;
inline constexpr int kRegisterTokens = 6;
inline constexpr int kBlockPanels = 1;

ISOBIT_INLINE Floats fused(Floats a, Floats b, Floats c) {
  return _mm256_fmadd_ps(a.lanes, b.lanes, c.lanes);
}

ISOBIT_INLINE Floats at_least(Floats x, Floats bound) {
  return _mm256_max_ps(x.lanes, bound.lanes);
}
ISOBIT_INLINE Floats at_most(Floats x, Floats bound) { return _mm256_min_ps(x.lanes, bound.lanes); }

ISOBIT_INLINE Words dot_pairs(Words a, Words b) {
  return Words(_mm256_madd_epi16(__m256i(a), __m256i(b)));
}

#ifdef ISOBIT_WITH_VNNI
#define ISOBIT_EXTENDS_AVX2
inline constexpr ByteDot kByteDot = ByteDot::unsigned_quads;

ISOBIT_INLINE Words add_dot_quads(Words sum, Words weights, Words signed_bytes) {
  return Words(_mm256_dpbusd_avx_epi32(__m256i(sum), __m256i(weights), __m256i(signed_bytes)));
}

ISOBIT_INLINE Words add_dot_pairs(Words sum, Words a, Words b) {
  return Words(_mm256_dpwssd_avx_epi32(__m256i(sum), __m256i(a), __m256i(b)));
}
#else
inline constexpr ByteDot kByteDot = ByteDot::unsigned_pairs;

ISOBIT_INLINE Words dot_bytes(Words unsigned_bytes, Words signed_bytes) {
  return Words(_mm256_maddubs_epi16(__m256i(unsigned_bytes), __m256i(signed_bytes)));
}

ISOBIT_INLINE Words add_dot_pairs(Words sum, Words a, Words b) { return sum + dot_pairs(a, b); }
#endif

ISOBIT_INLINE Floats load_f16(const uint8_t* from) { return _mm256_cvtph_ps(load<__m128i>(from)); }

ISOBIT_INLINE Floats load_bf16(const uint8_t* from) {
  return FloatLanes(Words(_mm256_cvtepu16_epi32(load<__m128i>(from))) << 16);
}

ISOBIT_INLINE Words load_bytes(const uint8_t* from) {
  return Words(_mm256_cvtepu8_epi32(_mm_cvtsi64_si128(load<int64_t>(from))));
}

ISOBIT_INLINE Words load_signed_bytes(const uint8_t* from) {
  return Words(_mm256_cvtepi8_epi32(_mm_cvtsi64_si128(load<int64_t>(from))));
}

ISOBIT_INLINE Words load_signed_byte_pairs(const uint8_t* from) {
  return Words(_mm256_cvtepi8_epi16(load<__m128i>(from)));
}

ISOBIT_INLINE Words look_up_bytes(const Levels& levels, Words bytes) {
  return Words(
      _mm256_shuffle_epi8(_mm256_broadcastsi128_si256(load<__m128i>(levels.of)), __m256i(bytes)));
}

template <class Index>
ISOBIT_INLINE Words gather(const uint32_t* table, const uint8_t* indices) {
  return Words(gather_eight<Index>(table, indices));
}

ISOBIT_INLINE Words join_pairs(Words a, Words b) {
  return Words(_mm256_blend_epi16(__m256i(a), __m256i(b), 0xaa));
}

ISOBIT_INLINE Words low_halves(Words first, Words second) {
  const __m256i packed = _mm256_packus_epi32(__m256i(first & 0xffff), __m256i(second & 0xffff));
  return Words(_mm256_permute4x64_epi64(packed, 0xd8));
}

ISOBIT_INLINE void pin(Words& accumulator) { asm volatile("" : "+x"(accumulator)); }

}  // namespace isobit::cpu::ISOBIT_ISA
