#pragma once

#include "formats/block.h"

namespace isobit {

// 16 bytes of a 4-bit sub-scale and sub-minimum, 64 bytes of bit pairs, f16 scale, f16 minimum.
struct Q2_K : QuantizedFormat<256, 84, 2> {
  static constexpr TensorType kType = TensorType::q2_k;
  static constexpr const char* kName = "Q2_K";
  static constexpr bool kHasOffset = true;
  static constexpr SubScales kSubScales = SubScales::per_16;
  static constexpr int kLargestSubScale = 15;

  ISOBIT_INLINE static void unpack(const uint8_t* __restrict block, Fields& fields) {
    for (int i = 0; i < 16; ++i) {
      fields.sub_scales[i] = block[i] & 15;
      fields.sub_offsets[i] = block[i] >> 4;
    }
    unpack_bit_pairs(block + 16, fields.stored);
    fields.scale = load_u16(block + 80);
    fields.offset = load_u16(block + 82) ^ 0x8000;  // the minimum is subtracted
  }
};

}  // namespace isobit
