#pragma once

#include "formats/iq2_xxs.h"

namespace isobit {

// f16 scale, 32 index bytes, 256 signs, the top 2 bits of each index, 16 nibbles of sub-scales.
struct IQ2_S : CodebookFormat<82, Iq2SCodebook, Signs::each> {
  static constexpr TensorType kType = TensorType::iq2_s;
  static constexpr const char* kName = "IQ2_S";
  static constexpr Levels kLevels = IQ2_XXS::kLevels;
  static constexpr float kUnit = 0.125f;
  static constexpr SubScales kSubScales = SubScales::per_16;
  static constexpr int kLargestSubScale = 31;

  ISOBIT_INLINE static void unpack(const uint8_t* __restrict block, Fields& fields) {
    fields.scale = load_u16(block);
    for (int i = 0; i < 32; ++i)
      fields.indices[i] = block[2 + i] | load_field<2>(block + 66, i) << 8;
    for (int i = 0; i < kGroups; ++i) fields.signs[i] = load_u32(block + 34 + 4 * i);
    for (int i = 0; i < 16; ++i) fields.sub_scales[i] = odd_sub_scale(load_field<4>(block + 74, i));
  }
};

}  // namespace isobit
