#pragma once

#include "formats/codebook_format.h"

namespace isobit {

// f16 scale, then for each group 4 indices and a word of 4 x 7 signs and a sub-scale.
struct IQ2_XXS : CodebookFormat<66, Iq2XxsCodebook, Signs::even> {
  static constexpr TensorType kType = TensorType::iq2_xxs;
  static constexpr const char* kName = "IQ2_XXS";
  static constexpr Levels kLevels = {{8, 25, 43, 0, 0, 0, 0, 0, -8, -25, -43}};
  static constexpr float kUnit = 0.125f;
  static constexpr SubScales kSubScales = SubScales::per_32;
  static constexpr int kLargestSubScale = 31;

  ISOBIT_INLINE static void unpack(const uint8_t* __restrict block, Fields& fields) {
    fields.scale = load_u16(block);
    for (int group = 0; group < kGroups; ++group) {
      const uint8_t* bytes = block + 2 + 8 * group;
      for (int i = 0; i < 4; ++i) fields.indices[4 * group + i] = bytes[i];
      fields.signs[group] = even_signs(load_u32(bytes + 4));
      fields.sub_scales[group] = odd_sub_scale(bytes[7] >> 4);
    }
  }
};

}  // namespace isobit
