#pragma once

#include "formats/q5_0.h"

namespace isobit {

// f16 scale, f16 offset, then codes as in Q5_0.
struct Q5_1 : QuantizedFormat<32, 24, 5> {
  static constexpr TensorType kType = TensorType::q5_1;
  static constexpr const char* kName = "Q5_1";
  static constexpr bool kHasOffset = true;

  ISOBIT_INLINE static void unpack(const uint8_t* __restrict block, Fields& fields) {
    fields.scale = load_u16(block);
    fields.offset = load_u16(block + 2);
    Q5_0::unpack_codes(block + 4, fields.stored);
  }
};

}  // namespace isobit
