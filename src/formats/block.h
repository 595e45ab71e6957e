#pragma once

// What every weight format has in common. A format is a struct of constants and one `unpack`.

#include <cstddef>
#include <cstdint>

#include "numerics/half.h"

namespace isobit {

// The values are GGUF's type ids, up to those that exist only in memory.
enum class TensorType : uint32_t {
  f32 = 0,
  f16 = 1,
  q4_0 = 2,
  q4_1 = 3,
  q5_0 = 6,
  q5_1 = 7,
  q8_0 = 8,
  q2_k = 10,
  q3_k = 11,
  q4_k = 12,
  q5_k = 13,
  q6_k = 14,
  iq2_xxs = 16,
  iq2_xs = 17,
  iq3_xxs = 18,
  iq1_s = 19,
  iq4_nl = 20,
  iq3_s = 21,
  iq2_s = 22,
  iq4_xs = 23,
  iq1_m = 29,
  bf16 = 30,
  mxfp4 = 39,

  q4_0_64 = 1 << 16,
  q4_0_128,
  q4_0_c,
  q8_0_c,
  r8,
  q16,
};

// Weights, and activations, share a scale in groups of this many.
inline constexpr int kGroupSize = 32;

// How many weights share one of a block's integer sub-scales.
enum class SubScales { none, per_32, per_16 };

// The codes of a format whose 4 stored bits are not evenly spaced.
struct Levels {
  int8_t of[16];
};

// A quantized block's fields, in one layout for all formats. Weight i is
//   scale * kUnit * sub_scale(i) * code_of(stored[i])  +  offset * sub_offset(i)
template <int kWeights>
struct BlockFields {
  uint8_t stored[kWeights];
  uint16_t scale;   // f16, or an exponent
  uint16_t offset;  // f16
  int8_t sub_scales[kWeights / 16];
  int8_t sub_offsets[kWeights / 16];
};

template <int kBlockWeights, int kBlockBytes, int kCodeBits>
struct QuantizedFormat {
  static constexpr bool kQuantized = true;
  static constexpr int kWeights = kBlockWeights;
  static constexpr int kBytes = kBlockBytes;
  static constexpr int kBits = kCodeBits;
  static constexpr int kGroups = kWeights / kGroupSize;
  using Fields = BlockFields<kWeights>;

  // A format hides those that differ.
  static constexpr int kZero = 0;            // a code is stored - kZero,
  static constexpr bool kHasLevels = false;  // or else kLevels.of[stored]
  static constexpr bool kHasCodebook = false;
  static constexpr bool kHasOffset = false;
  static constexpr bool kScaleIsExponent = false;
  static constexpr float kUnit = 1;  // a power of two
  static constexpr SubScales kSubScales = SubScales::none;
  static constexpr int kLargestSubScale = 1;  // in magnitude; it bounds sub-offsets too
  static constexpr int kBlocksPerScale = 1;
};

ISOBIT_INLINE uint16_t load_u16(const uint8_t* bytes) { return bytes[0] | bytes[1] << 8; }

ISOBIT_INLINE uint32_t load_u32(const uint8_t* bytes) {
  return load_u16(bytes) | static_cast<uint32_t>(load_u16(bytes + 2)) << 16;
}

// kCount bytes hold 2 * kCount codes: first all the low nibbles, then all the high ones.
template <int kCount>
ISOBIT_INLINE void unpack_nibbles(const uint8_t* __restrict bytes, uint8_t* __restrict stored) {
  for (int i = 0; i < kCount; ++i) {
    stored[i] = bytes[i] & 15;
    stored[kCount + i] = bytes[i] >> 4;
  }
}

// 64 bytes hold 256 codes: byte i of each half has codes i, 32 + i, 64 + i and 96 + i of that half.
ISOBIT_INLINE void unpack_bit_pairs(const uint8_t* __restrict bytes, uint8_t* __restrict stored) {
  for (int group = 0; group < 8; ++group) {
    for (int i = 0; i < 32; ++i) {
      stored[32 * group + i] = bytes[group / 4 * 32 + i] >> group % 4 * 2 & 3;
    }
  }
}

// Field `index` of a little-endian string of kBits-bit fields.
template <int kBits>
ISOBIT_INLINE int load_field(const uint8_t* bytes, int index) {
  static_assert(8 % kBits == 0);
  return bytes[index * kBits / 8] >> index * kBits % 8 & ((1 << kBits) - 1);
}

// Backends unpack block `index` of a row through this. It turns an infinite scale or offset into
// NaN, so that they may apply them in ways that are equivalent only for finite values.
template <class Format>
ISOBIT_INLINE void unpack_block(const uint8_t* row, size_t index, typename Format::Fields& fields) {
  const auto finite_or_nan = [](uint16_t half) {
    return (half & 0x7c00) == 0x7c00 ? 0x7e00 : half;
  };
  if constexpr (Format::kBlocksPerScale == 1) {
    Format::unpack(row + index * Format::kBytes, fields);
  } else {
    Format::unpack(row, index, fields);
  }
  if constexpr (!Format::kScaleIsExponent) fields.scale = finite_or_nan(fields.scale);
  if constexpr (Format::kHasOffset) fields.offset = finite_or_nan(fields.offset);
}

template <class Format>
ISOBIT_INLINE constexpr int code_of(int stored) {
  if constexpr (Format::kHasLevels) {
    constexpr Levels kLevels = Format::kLevels;
    return kLevels.of[stored];
  } else {
    return stored - Format::kZero;
  }
}

// What the proofs that sums cannot overflow start from.
struct CodeBounds {
  int smallest;
  int largest;
  int term;  // the largest magnitude that an activation's code is multiplied by
};

template <class Format>
constexpr CodeBounds code_bounds() {
  CodeBounds bounds = {};
  for (int stored = 0; stored < 1 << Format::kBits; ++stored) {
    const int code = code_of<Format>(stored);
    if (code < bounds.smallest) bounds.smallest = code;
    if (code > bounds.largest) bounds.largest = code;
  }
  bounds.term = bounds.largest > -bounds.smallest ? bounds.largest : -bounds.smallest;
  if (Format::kSubScales == SubScales::per_16) bounds.term *= Format::kLargestSubScale;
  return bounds;
}

// Sub-offsets per 16 go inside an integer sum of their own.
template <class Format>
inline constexpr bool kHasHalfOffsets =
    Format::kHasOffset&& Format::kSubScales == SubScales::per_16;

// The bits of 2^(exponent - 128), which is subnormal for 0 and 1. `Int` is int32_t, or a vector.
template <class Int>
ISOBIT_INLINE Int power_of_two_bits(Int exponent) {
  const Int normal = (exponent - 1) * (1 << 23);
  const Int subnormal = (exponent + 1) * (1 << 21);
  return normal > subnormal ? normal : subnormal;
}

// The scale `dw` of a group. Sub-scales per 16 are not in it: they go inside the integer sum.
template <class Format>
ISOBIT_INLINE float group_scale(const typename Format::Fields& fields, int group) {
  if constexpr (Format::kScaleIsExponent) {
    return float_from_bits(power_of_two_bits<int32_t>(fields.scale));
  } else {
    const float scale = f16_to_f32(fields.scale) * Format::kUnit;
    if constexpr (Format::kSubScales != SubScales::per_32) return scale;
    return scale * static_cast<float>(fields.sub_scales[group]);
  }
}

// The offset `ow` of a group, likewise.
template <class Format>
ISOBIT_INLINE float group_offset(const typename Format::Fields& fields, int group) {
  const float offset = f16_to_f32(fields.offset);
  if constexpr (Format::kSubScales != SubScales::per_32) return offset;
  return offset * static_cast<float>(fields.sub_offsets[group]);
}

template <class Format>
ISOBIT_INLINE float decode_weight(const typename Format::Fields& fields, int index) {
  const auto for_half = [&](float of_group, const int8_t* factors) {
    const int half = index / 16;
    if constexpr (Format::kSubScales != SubScales::per_16) return of_group;
    return of_group * static_cast<float>(factors[half]);
  };
  const int group = index / kGroupSize;
  const float scale = for_half(group_scale<Format>(fields, group), fields.sub_scales);
  const float weight = scale * static_cast<float>(code_of<Format>(fields.stored[index]));
  if constexpr (!Format::kHasOffset) return weight;
  return weight + for_half(group_offset<Format>(fields, group), fields.sub_offsets);
}

}  // namespace isobit
