#pragma once

#include "formats/block.h"

namespace isobit {

// 32 bytes of third bits as in Q5_K, 64 bytes of bit pairs, 12 of 6-bit sub-scales, f16 scale.
struct Q3_K : QuantizedFormat<256, 110, 3> {
  static constexpr TensorType kType = TensorType::q3_k;
  static constexpr const char* kName = "Q3_K";
  static constexpr int kZero = 4;
  static constexpr SubScales kSubScales = SubScales::per_16;
  static constexpr int kLargestSubScale = 32;

  ISOBIT_INLINE static void unpack(const uint8_t* __restrict block, Fields& fields) {
    unpack_bit_pairs(block + 32, fields.stored);
    for (int group = 0; group < kGroups; ++group) {
      const uint8_t bit = 1 << group;
      for (int i = 0; i < 32; ++i) fields.stored[32 * group + i] |= block[i] & bit ? 4 : 0;
    }
    for (int i = 0; i < 16; ++i) {
      const int low = load_field<4>(block + 96 + i % 8, i / 8);
      fields.sub_scales[i] = (low | load_field<2>(block + 104 + i % 4, i / 4) << 4) - 32;
    }
    fields.scale = load_u16(block + 108);
  }
};

}  // namespace isobit
