#pragma once

#include "formats/iq4_nl.h"

namespace isobit {

// f16 scale, the top 2 bits of 8 sub-scales, their low 4 bits, then nibbles as in IQ4_NL.
struct IQ4_XS : QuantizedFormat<256, 136, 4> {
  static constexpr TensorType kType = TensorType::iq4_xs;
  static constexpr const char* kName = "IQ4_XS";
  static constexpr bool kHasLevels = true;
  static constexpr Levels kLevels = IQ4_NL::kLevels;
  static constexpr SubScales kSubScales = SubScales::per_32;
  static constexpr int kLargestSubScale = 32;

  ISOBIT_INLINE static void unpack(const uint8_t* __restrict block, Fields& fields) {
    fields.scale = load_u16(block);
    for (int group = 0; group < kGroups; ++group) {
      const int top = load_field<2>(block + 2, group);
      fields.sub_scales[group] = (load_field<4>(block + 4, group) | top << 4) - 32;
      unpack_nibbles<16>(block + 8 + 16 * group, fields.stored + kGroupSize * group);
    }
  }
};

}  // namespace isobit
