#pragma once

#include "formats/block.h"

namespace isobit {

// f16 scale, 16 bytes of nibbles.
struct IQ4_NL : QuantizedFormat<32, 18, 4> {
  static constexpr TensorType kType = TensorType::iq4_nl;
  static constexpr const char* kName = "IQ4_NL";
  static constexpr bool kHasLevels = true;
  static constexpr Levels kLevels = {
      {-127, -104, -83, -65, -49, -35, -22, -10, 1, 13, 25, 38, 53, 69, 89, 113}};

  ISOBIT_INLINE static void unpack(const uint8_t* __restrict block, Fields& fields) {
    fields.scale = load_u16(block);
    unpack_nibbles<16>(block + 2, fields.stored);
  }
};

}  // namespace isobit
