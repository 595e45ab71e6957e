#pragma once

#include "formats/block.h"

namespace isobit {

// f16 scale, 32 fifth bits, 16 bytes of nibbles.
struct Q5_0 : QuantizedFormat<32, 22, 5> {
  static constexpr TensorType kType = TensorType::q5_0;
  static constexpr const char* kName = "Q5_0";
  static constexpr int kZero = 16;

  ISOBIT_INLINE static void unpack(const uint8_t* __restrict block, Fields& fields) {
    fields.scale = load_u16(block);
    unpack_codes(block + 2, fields.stored);
  }

  ISOBIT_INLINE static void unpack_codes(const uint8_t* bytes, uint8_t* stored) {
    const uint32_t fifth_bits = load_u32(bytes);
    unpack_nibbles<16>(bytes + 4, stored);
    for (int i = 0; i < kWeights; ++i) stored[i] |= (fifth_bits >> i & 1) << 4;
  }
};

}  // namespace isobit
