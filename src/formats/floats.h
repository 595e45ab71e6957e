#pragma once

#include "formats/block.h"

namespace isobit {

template <int kWeightBytes>
struct FloatFormat {
  static constexpr bool kQuantized = false;
  static constexpr int kWeights = 1;
  static constexpr int kBytes = kWeightBytes;
};

struct F32 : FloatFormat<4> {
  static constexpr TensorType kType = TensorType::f32;
  static constexpr const char* kName = "F32";
  ISOBIT_INLINE static float load(const uint8_t* bytes) { return float_from_bits(load_u32(bytes)); }
};

struct F16 : FloatFormat<2> {
  static constexpr TensorType kType = TensorType::f16;
  static constexpr const char* kName = "F16";
  ISOBIT_INLINE static float load(const uint8_t* bytes) { return f16_to_f32(load_u16(bytes)); }
};

struct BF16 : FloatFormat<2> {
  static constexpr TensorType kType = TensorType::bf16;
  static constexpr const char* kName = "BF16";
  ISOBIT_INLINE static float load(const uint8_t* bytes) { return bf16_to_f32(load_u16(bytes)); }
};

}  // namespace isobit
