#pragma once

#include "formats/codebook_format.h"

namespace isobit {

// f16 scale, 64 indices, then for each group a word of 4 x 7 signs and a sub-scale.
struct IQ3_XXS : CodebookFormat<98, Iq3XxsCodebook, Signs::even> {
  static constexpr TensorType kType = TensorType::iq3_xxs;
  static constexpr const char* kName = "IQ3_XXS";
  static constexpr Levels kLevels = {
      {2, 6, 10, 14, 18, 22, 26, 31, -2, -6, -10, -14, -18, -22, -26, -31}};
  static constexpr float kUnit = 0.5f;
  static constexpr SubScales kSubScales = SubScales::per_32;
  static constexpr int kLargestSubScale = 31;

  ISOBIT_INLINE static void unpack(const uint8_t* __restrict block, Fields& fields) {
    fields.scale = load_u16(block);
    for (int i = 0; i < 64; ++i) fields.indices[i] = block[2 + i];
    for (int group = 0; group < kGroups; ++group) {
      const uint32_t word = load_u32(block + 66 + 4 * group);
      fields.signs[group] = even_signs(word);
      fields.sub_scales[group] = odd_sub_scale(word >> 28);
    }
  }
};

}  // namespace isobit
