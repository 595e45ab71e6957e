#pragma once

#include "formats/iq1_s.h"

namespace isobit {

// 32 index bytes, 32 nibbles of 3 top index bits and a sign, then 4 halfwords of four 3-bit
// sub-scales and a nibble of the f16 scale.
struct IQ1_M : CodebookFormat<56, Iq1Codebook, Signs::per_8> {
  static constexpr TensorType kType = TensorType::iq1_m;
  static constexpr const char* kName = "IQ1_M";
  static constexpr Levels kLevels = IQ1_S::kLevels;
  static constexpr float kUnit = 0.125f;
  static constexpr SubScales kSubScales = SubScales::per_16;
  static constexpr int kLargestSubScale = 15;

  ISOBIT_INLINE static void unpack(const uint8_t* __restrict block, Fields& fields) {
    for (uint32_t& signs : fields.signs) signs = 0;
    for (int i = 0; i < 32; ++i) {
      const uint32_t nibble = load_field<4>(block + 32, i);
      fields.indices[i] = block[i] | (nibble & 7) << 8;
      fields.signs[i / 4] |= (nibble >> 3) * 255 << i % 4 * 8;
    }
    for (int i = 0; i < 16; ++i) {
      fields.sub_scales[i] = odd_sub_scale(load_u16(block + 48 + i / 4 * 2) >> i % 4 * 3 & 7);
    }
    fields.scale = 0;
    for (int i = 0; i < 4; ++i) fields.scale |= block[49 + 2 * i] >> 4 << 4 * i;
  }
};

}  // namespace isobit
