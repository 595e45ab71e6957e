#pragma once

// What every weight format has in common. A format is a struct of constants and one `unpack`.

#include <cstdint>

#include "numerics/half.h"

namespace isobit {

// The values are GGUF's type ids.
enum class TensorType : uint32_t {
  f32 = 0,
  f16 = 1,
  q4_0 = 2,
  q4_1 = 3,
  q5_0 = 6,
  q5_1 = 7,
  q8_0 = 8,
  q4_k = 12,
  q5_k = 13,
  q6_k = 14,
  bf16 = 30,
};

// Weights, and activations, share a scale in groups of this many.
inline constexpr int kGroupSize = 32;

// How many weights share one of a block's integer sub-scales.
enum class SubScales { none, per_32, per_16 };

// A quantized block's fields, in one layout for all formats. Weight i is
//   scale * sub_scale(i) * (stored[i] - kZero)  +  offset * sub_offset(i)
template <int kWeights>
struct BlockFields {
  uint8_t stored[kWeights];
  uint16_t scale;   // f16
  uint16_t offset;  // f16
  int8_t sub_scales[kWeights / 16];
  int8_t sub_offsets[kWeights / kGroupSize];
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
  static constexpr int kZero = 0;
  static constexpr bool kHasOffset = false;
  static constexpr SubScales kSubScales = SubScales::none;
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

// Backends unpack through this. It turns an infinite scale or offset into NaN, so that they may
// apply them in ways that are equivalent only for finite values.
template <class Format>
ISOBIT_INLINE void unpack_block(const uint8_t* block, typename Format::Fields& fields) {
  const auto finite_or_nan = [](uint16_t half) {
    return (half & 0x7c00) == 0x7c00 ? 0x7e00 : half;
  };
  Format::unpack(block, fields);
  fields.scale = finite_or_nan(fields.scale);
  if constexpr (Format::kHasOffset) fields.offset = finite_or_nan(fields.offset);
}

// The scale `dw` of a group. Sub-scales per 16 are not in it: they go inside the integer sum.
template <class Format>
ISOBIT_INLINE float group_scale(const typename Format::Fields& fields, int group) {
  const float scale = f16_to_f32(fields.scale);
  if constexpr (Format::kSubScales != SubScales::per_32) return scale;
  return scale * static_cast<float>(fields.sub_scales[group]);
}

// The offset `ow` of a group.
template <class Format>
ISOBIT_INLINE float group_offset(const typename Format::Fields& fields, int group) {
  const float offset = f16_to_f32(fields.offset);
  if constexpr (Format::kSubScales == SubScales::none) return offset;
  return offset * static_cast<float>(fields.sub_offsets[group]);
}

template <class Format>
ISOBIT_INLINE float decode_weight(const typename Format::Fields& fields, int index) {
  const int group = index / kGroupSize;
  float scale = group_scale<Format>(fields, group);
  if constexpr (Format::kSubScales == SubScales::per_16) {
    const int sub_scale = fields.sub_scales[index / 16];
    scale *= static_cast<float>(sub_scale);
  }
  const float weight = scale * static_cast<float>(fields.stored[index] - Format::kZero);
  if constexpr (!Format::kHasOffset) return weight;
  return weight + group_offset<Format>(fields, group);
}

}  // namespace isobit
