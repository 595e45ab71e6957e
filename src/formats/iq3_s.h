#pragma once

#include "formats/codebook_format.h"

namespace isobit {

// f16 scale, 64 index bytes, the top bit of each index, 256 signs, 8 nibbles of sub-scales.
struct IQ3_S : CodebookFormat<110, Iq3SCodebook, Signs::each> {
  static constexpr TensorType kType = TensorType::iq3_s;
  static constexpr const char* kName = "IQ3_S";
  static constexpr Levels kLevels = {
      {1, 3, 5, 7, 9, 11, 13, 15, -1, -3, -5, -7, -9, -11, -13, -15}};
  static constexpr SubScales kSubScales = SubScales::per_32;
  static constexpr int kLargestSubScale = 31;

  ISOBIT_INLINE static void unpack(const uint8_t* __restrict block, Fields& fields) {
    fields.scale = load_u16(block);
    for (int i = 0; i < 64; ++i)
      fields.indices[i] = block[2 + i] | load_field<1>(block + 66, i) << 8;
    for (int group = 0; group < kGroups; ++group) {
      fields.signs[group] = load_u32(block + 74 + 4 * group);
      fields.sub_scales[group] = odd_sub_scale(load_field<4>(block + 106, group));
    }
  }
};

}  // namespace isobit
