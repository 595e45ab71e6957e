#pragma once

#include "formats/q4_k.h"

namespace isobit {

// Q4_K with 32 bytes before the nibbles; bit g of byte i is the fifth bit of code i in group g.
struct Q5_K : QuantizedFormat<256, 176, 5> {
  static constexpr TensorType kType = TensorType::q5_k;
  static constexpr const char* kName = "Q5_K";
  static constexpr bool kHasOffset = true;
  static constexpr SubScales kSubScales = SubScales::per_32;
  static constexpr int kLargestSubScale = 63;

  ISOBIT_INLINE static void unpack(const uint8_t* __restrict block, Fields& fields) {
    Q4_K::unpack_scales(block, fields);
    Q4_K::unpack_codes(block + 48, fields.stored);
    for (int group = 0; group < kGroups; ++group) {
      const uint8_t bit = 1 << group;
      for (int i = 0; i < 32; ++i) fields.stored[32 * group + i] |= block[16 + i] & bit ? 16 : 0;
    }
  }
};

}  // namespace isobit
