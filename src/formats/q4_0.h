#pragma once

#include "formats/block.h"

namespace isobit {

// f16 scale, 16 bytes of nibbles.
struct Q4_0 : QuantizedFormat<32, 18, 4> {
  static constexpr TensorType kType = TensorType::q4_0;
  static constexpr const char* kName = "Q4_0";
  static constexpr int kZero = 8;

  ISOBIT_INLINE static void unpack(const uint8_t* __restrict block, Fields& fields) {
    fields.scale = load_u16(block);
    unpack_codes(block + 2, fields.stored);
  }

  ISOBIT_INLINE static void unpack_codes(const uint8_t* bytes, uint8_t* stored) {
    unpack_nibbles<16>(bytes, stored);
  }
};

}  // namespace isobit
