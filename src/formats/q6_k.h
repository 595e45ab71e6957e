#pragma once

#include "formats/block.h"

namespace isobit {

// 128 bytes of nibbles, 64 bytes of top bit pairs, 16 signed sub-scales, f16 scale.
struct Q6_K : QuantizedFormat<256, 210, 6> {
  static constexpr TensorType kType = TensorType::q6_k;
  static constexpr const char* kName = "Q6_K";
  static constexpr int kZero = 32;
  static constexpr SubScales kSubScales = SubScales::per_16;
  static constexpr int kLargestSubScale = 128;

  ISOBIT_INLINE static void unpack(const uint8_t* __restrict block, Fields& fields) {
    for (int half = 0; half < 2; ++half) {
      uint8_t* stored = fields.stored + 128 * half;
      unpack_nibbles<64>(block + 64 * half, stored);
      for (int i = 0; i < 32; ++i) {
        const uint8_t top = block[128 + 32 * half + i];
        stored[i] |= top << 4 & 0x30;
        stored[32 + i] |= top << 2 & 0x30;
        stored[64 + i] |= top & 0x30;
        stored[96 + i] |= top >> 2 & 0x30;
      }
    }
    for (int i = 0; i < 16; ++i) fields.sub_scales[i] = static_cast<int8_t>(block[192 + i]);
    fields.scale = load_u16(block + 208);
  }
};

}  // namespace isobit
