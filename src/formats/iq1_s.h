#pragma once

#include "formats/codebook_format.h"

namespace isobit {

// f16 scale, 32 index bytes, then for each group a halfword of 4 x 3 top index bits, a 3-bit
// sub-scale and a sign. A code is 8 times -1, 0 or 1, plus 1 with that sign.
struct IQ1_S : CodebookFormat<50, Iq1Codebook, Signs::per_32> {
  static constexpr TensorType kType = TensorType::iq1_s;
  static constexpr const char* kName = "IQ1_S";
  static constexpr Levels kLevels = {{-7, 1, 9, 0, 0, 0, 0, 0, -9, -1, 7}};
  static constexpr float kUnit = 0.125f;
  static constexpr SubScales kSubScales = SubScales::per_32;
  static constexpr int kLargestSubScale = 15;

  ISOBIT_INLINE static void unpack(const uint8_t* __restrict block, Fields& fields) {
    fields.scale = load_u16(block);
    for (int group = 0; group < kGroups; ++group) {
      const uint32_t halfword = load_u16(block + 34 + 2 * group);
      for (int i = 0; i < 4; ++i) {
        fields.indices[4 * group + i] = block[2 + 4 * group + i] | (halfword >> 3 * i & 7) << 8;
      }
      fields.sub_scales[group] = odd_sub_scale(halfword >> 12 & 7);
      fields.signs[group] = 0 - (halfword >> 15);
    }
  }
};

}  // namespace isobit
