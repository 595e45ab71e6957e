#pragma once

// simd_portable.h says what each of these means.

// GCC 12 warns of the undefined vectors that its own intrinsics start from.
#pragma GCC diagnostic push
#pragma GCC diagnostic ignored "-Wuninitialized"
#ifndef __clang__
#pragma GCC diagnostic ignored "-Wmaybe-uninitialized"
#endif
#include <immintrin.h>
#pragma GCC diagnostic pop

#define ISOBIT_LANES 16
#include "backends/cpu/kernels/gather_eight.h"
#include "backends/cpu/kernels/vectors.h"

#define ISOBIT_UNROLL _Pragma("GCC unroll 32")
#define ISOBIT_EXTENDS_AVX2

namespace isobit::cpu::ISOBIT_ISA {

inline constexpr int kRegisters = 32;
inline constexpr int kRegisterTokens = 6;
inline constexpr int kBlockPanels = 2;
inline constexpr ByteDot kByteDot = ByteDot::unsigned_quads;

ISOBIT_INLINE Floats fused(Floats a, Floats b, Floats c) {
  return _mm512_fmadd_ps(a.lanes, b.lanes, c.lanes);
}

ISOBIT_INLINE Floats at_least(Floats x, Floats bound) {
  return _mm512_max_ps(x.lanes, bound.lanes);
}
ISOBIT_INLINE Floats at_most(Floats x, Floats bound) { return _mm512_min_ps(x.lanes, bound.lanes); }

ISOBIT_INLINE Words add_dot_quads(Words sum, Words weights, Words signed_bytes) {
  return Words(_mm512_dpbusd_epi32(__m512i(sum), __m512i(weights), __m512i(signed_bytes)));
}

ISOBIT_INLINE Words dot_pairs(Words a, Words b) {
  return Words(_mm512_madd_epi16(__m512i(a), __m512i(b)));
}

ISOBIT_INLINE Words add_dot_pairs(Words sum, Words a, Words b) {
  return Words(_mm512_dpwssd_epi32(__m512i(sum), __m512i(a), __m512i(b)));
}

ISOBIT_INLINE Floats load_f16(const uint8_t* from) { return _mm512_cvtph_ps(load<__m256i>(from)); }

ISOBIT_INLINE Floats load_bf16(const uint8_t* from) {
  return FloatLanes(Words(_mm512_cvtepu16_epi32(load<__m256i>(from))) << 16);
}

ISOBIT_INLINE Words load_bytes(const uint8_t* from) {
  return Words(_mm512_cvtepu8_epi32(load<__m128i>(from)));
}

ISOBIT_INLINE Words load_signed_bytes(const uint8_t* from) {
  return Words(_mm512_cvtepi8_epi32(load<__m128i>(from)));
}

ISOBIT_INLINE Words load_signed_byte_pairs(const uint8_t* from) {
  return Words(_mm512_cvtepi8_epi16(load<__m256i>(from)));
}

ISOBIT_INLINE Words look_up_bytes(const Levels& levels, Words bytes) {
  return Words(
      _mm512_shuffle_epi8(_mm512_broadcast_i32x4(load<__m128i>(levels.of)), __m512i(bytes)));
}

template <class Index>
ISOBIT_INLINE Words gather(const uint32_t* table, const uint8_t* indices) {
  return Words(_mm512_inserti64x4(_mm512_castsi256_si512(gather_eight<Index>(table, indices)),
                                  gather_eight<Index>(table, indices + sizeof(__m256i)), 1));
}

ISOBIT_INLINE Words join_pairs(Words a, Words b) {
  return Words(_mm512_mask_blend_epi16(0xaaaaaaaa, __m512i(a), __m512i(b)));
}

ISOBIT_INLINE Words low_halves(Words first, Words second) {
  const Words even_halves = Words(lane_numbers()) * 0x40004 + 0x20000;
  return Words(_mm512_permutex2var_epi16(__m512i(first), __m512i(even_halves), __m512i(second)));
}

ISOBIT_INLINE void pin(Words& accumulator) { asm volatile("" : "+v"(accumulator)); }

}  // namespace isobit::cpu::ISOBIT_ISA
