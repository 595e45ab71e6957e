#pragma once

// simd_portable.h says what each of these means.

#include <arm_neon.h>

#define ISOBIT_LANES 4
#include "backends/cpu/kernels/vectors.h"

#define ISOBIT_UNROLL _Pragma("GCC unroll 32")

namespace isobit::cpu::ISOBIT_ISA {

inline constexpr int kRegisters = 32;
inline constexpr int kRegisterTokens = 6;
inline constexpr int kBlockPanels = 1;
inline constexpr ByteDot kByteDot = ByteDot::signed_quads;

ISOBIT_INLINE Floats fused(Floats a, Floats b, Floats c) {
  return FloatLanes(vfmaq_f32(c.lanes, a.lanes, b.lanes));
}

// Arm's own maximum and minimum pass a signalling NaN on.
ISOBIT_INLINE Floats at_least(Floats x, Floats bound) {
  return select(x.lanes > bound.lanes, x, bound);
}
ISOBIT_INLINE Floats at_most(Floats x, Floats bound) {
  return select(x.lanes < bound.lanes, x, bound);
}

ISOBIT_INLINE Words add_dot_quads(Words sum, Words weights, Words signed_bytes) {
  return Words(vdotq_s32(int32x4_t(sum), int8x16_t(weights), int8x16_t(signed_bytes)));
}

// Each operand is used several times, and the compiler splits it once.
ISOBIT_INLINE Words add_dot_pairs(Words sum, Words a, Words b) {
  const int32x4_t firsts =
      vmlal_s16(int32x4_t(sum), vmovn_s32(int32x4_t(a)), vmovn_s32(int32x4_t(b)));
  return Words(vmlal_s16(firsts, vshrn_n_s32(int32x4_t(a), 16), vshrn_n_s32(int32x4_t(b), 16)));
}

ISOBIT_INLINE Words dot_pairs(Words a, Words b) { return add_dot_pairs(Words{}, a, b); }

ISOBIT_INLINE Floats load_f16(const uint8_t* from) {
  return FloatLanes(vcvt_f32_f16(vreinterpret_f16_u8(vld1_u8(from))));
}

ISOBIT_INLINE Floats load_bf16(const uint8_t* from) {
  return FloatLanes(vshll_n_u16(vreinterpret_u16_u8(vld1_u8(from)), 16));
}

ISOBIT_INLINE Words load_bytes(const uint8_t* from) {
  return Words(vmovl_u16(vget_low_u16(vmovl_u8(uint8x8_t(vdup_n_u32(load<uint32_t>(from)))))));
}

ISOBIT_INLINE Words load_signed_bytes(const uint8_t* from) {
  return Words(vmovl_s16(vget_low_s16(vmovl_s8(int8x8_t(vdup_n_u32(load<uint32_t>(from)))))));
}

ISOBIT_INLINE Words load_signed_byte_pairs(const uint8_t* from) {
  return Words(vmovl_s8(int8x8_t(vld1_u8(from))));
}

ISOBIT_INLINE Words look_up_bytes(const Levels& levels, Words bytes) {
  return Words(vqtbl1q_s8(vld1q_s8(levels.of), uint8x16_t(bytes)));
}

template <class Index>
ISOBIT_INLINE Words gather(const uint32_t* table, const uint8_t* indices) {
  return Words{table[load<Index>(indices)], table[load<Index>(indices + 4)],
               table[load<Index>(indices + 8)], table[load<Index>(indices + 12)]};
}

ISOBIT_INLINE Words join_pairs(Words a, Words b) { return Words(vbslq_u32(splat(0xffff), a, b)); }

ISOBIT_INLINE Words low_halves(Words first, Words second) {
  return Words(vuzp1q_u16(uint16x8_t(first), uint16x8_t(second)));
}

ISOBIT_INLINE void pin(Words& accumulator) { asm volatile("" : "+w"(accumulator)); }

}  // namespace isobit::cpu::ISOBIT_ISA
