#pragma once

#include "formats/block.h"

namespace isobit {

// f16 scale, f16 offset, 16 bytes of nibbles.
struct Q4_1 : QuantizedFormat<32, 20, 4> {
  static constexpr TensorType kType = TensorType::q4_1;
  static constexpr const char* kName = "Q4_1";
  static constexpr bool kHasOffset = true;

  ISOBIT_INLINE static void unpack(const uint8_t* __restrict block, Fields& fields) {
    fields.scale = load_u16(block);
    fields.offset = load_u16(block + 2);
    unpack_nibbles<16>(block + 4, fields.stored);
  }
};

}  // namespace isobit
