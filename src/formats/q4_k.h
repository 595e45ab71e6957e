#pragma once

#include "formats/block.h"

namespace isobit {

// f16 scale, f16 minimum, 12 bytes of 6-bit sub-scales and sub-minimums, 128 bytes of nibbles.
struct Q4_K : QuantizedFormat<256, 144, 4> {
  static constexpr TensorType kType = TensorType::q4_k;
  static constexpr const char* kName = "Q4_K";
  static constexpr bool kHasOffset = true;
  static constexpr SubScales kSubScales = SubScales::per_32;
  static constexpr int kLargestSubScale = 63;

  ISOBIT_INLINE static void unpack(const uint8_t* __restrict block, Fields& fields) {
    unpack_scales(block, fields);
    unpack_codes(block + 16, fields.stored);
  }

  ISOBIT_INLINE static void unpack_scales(const uint8_t* __restrict block, Fields& fields) {
    fields.scale = load_u16(block);
    fields.offset = load_u16(block + 2) ^ 0x8000;  // the minimum is subtracted
    const uint8_t* packed = block + 4;
    for (int i = 0; i < 4; ++i) {
      fields.sub_scales[i] = packed[i] & 63;
      fields.sub_offsets[i] = packed[4 + i] & 63;
      fields.sub_scales[4 + i] = (packed[8 + i] & 15) | (packed[i] >> 6 << 4);
      fields.sub_offsets[4 + i] = (packed[8 + i] >> 4) | (packed[4 + i] >> 6 << 4);
    }
  }

  ISOBIT_INLINE static void unpack_codes(const uint8_t* bytes, uint8_t* stored) {
    for (int pair = 0; pair < 4; ++pair) unpack_nibbles<32>(bytes + 32 * pair, stored + 64 * pair);
  }
};

}  // namespace isobit
