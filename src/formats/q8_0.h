#pragma once

#include "formats/block.h"

namespace isobit {

// f16 scale, 32 signed bytes.
struct Q8_0 : QuantizedFormat<32, 34, 8> {
  static constexpr TensorType kType = TensorType::q8_0;
  static constexpr const char* kName = "Q8_0";
  static constexpr int kZero = 128;

  ISOBIT_INLINE static void unpack(const uint8_t* __restrict block, Fields& fields) {
    fields.scale = load_u16(block);
    unpack_codes(block + 2, fields.stored);
  }

  ISOBIT_INLINE static void unpack_codes(const uint8_t* __restrict bytes, uint8_t* stored) {
    for (int i = 0; i < kWeights; ++i) stored[i] = bytes[i] ^ 0x80;
  }
};

}  // namespace isobit
