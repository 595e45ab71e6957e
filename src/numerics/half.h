#pragma once

// Conversions between binary32 and the two 16-bit formats. Narrowing rounds to nearest even.

#include "numerics/scalar.h"

namespace isobit {

ISOBIT_INLINE float f16_to_f32(uint16_t half) {
  const uint32_t sign = static_cast<uint32_t>(half & 0x8000) << 16;
  const uint32_t rest = half & 0x7fff;
  if (rest >= 0x7c00) return float_from_bits(sign | kInfinityBits | (rest & 0x3ff) << 13);
  if (rest >= 0x400) return float_from_bits(sign | ((rest << 13) + (112u << 23)));
  return float_from_bits(sign | bits_of(static_cast<float>(rest) * 0x1p-24f));
}

ISOBIT_INLINE uint16_t f32_to_f16(float x) {
  const uint32_t sign = bits_of(x) >> 16 & 0x8000;
  const uint32_t magnitude = magnitude_bits(x);
  if (magnitude > kInfinityBits) return sign | 0x7e00;
  if (magnitude >= bits_of(65520.0f)) return sign | 0x7c00;
  if (magnitude < bits_of(0x1p-14f)) {
    return sign | round_to_even(float_from_bits(magnitude) * 0x1p24f);
  }
  const uint32_t rebased = magnitude - (112u << 23);
  return sign | (rebased + 0xfff + (rebased >> 13 & 1)) >> 13;
}

ISOBIT_INLINE float bf16_to_f32(uint16_t half) {
  return float_from_bits(static_cast<uint32_t>(half) << 16);
}

ISOBIT_INLINE uint16_t f32_to_bf16(float x) {
  const uint32_t bits = bits_of(x);
  if (magnitude_bits(x) > kInfinityBits) return bits >> 16 | 0x40;
  return (bits + 0x7fff + (bits >> 16 & 1)) >> 16;
}

}  // namespace isobit
