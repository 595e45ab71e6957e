#pragma once

#include "formats/iq2_xxs.h"

namespace isobit {

// f16 scale, 32 halfwords of a 9-bit index and 7 signs, 16 nibbles of sub-scales.
struct IQ2_XS : CodebookFormat<74, Iq2XsCodebook, Signs::even> {
  static constexpr TensorType kType = TensorType::iq2_xs;
  static constexpr const char* kName = "IQ2_XS";
  static constexpr Levels kLevels = IQ2_XXS::kLevels;
  static constexpr float kUnit = 0.125f;
  static constexpr SubScales kSubScales = SubScales::per_16;
  static constexpr int kLargestSubScale = 31;

  ISOBIT_INLINE static void unpack(const uint8_t* __restrict block, Fields& fields) {
    fields.scale = load_u16(block);
    for (int group = 0; group < kGroups; ++group) {
      uint32_t sevens = 0;
      for (int i = 0; i < 4; ++i) {
        const uint32_t halfword = load_u16(block + 2 + 8 * group + 2 * i);
        fields.indices[4 * group + i] = halfword & 511;
        sevens |= halfword >> 9 << 7 * i;
      }
      fields.signs[group] = even_signs(sevens);
    }
    for (int i = 0; i < 16; ++i) fields.sub_scales[i] = odd_sub_scale(load_field<4>(block + 66, i));
  }
};

}  // namespace isobit
