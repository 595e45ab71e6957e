#pragma once

#include "formats/block.h"

namespace isobit {

// An exponent byte, 16 bytes of E2M1 nibbles. Codes are twice their value and the scale is half.
struct MXFP4 : QuantizedFormat<32, 17, 4> {
  static constexpr TensorType kType = TensorType::mxfp4;
  static constexpr const char* kName = "MXFP4";
  static constexpr bool kScaleIsExponent = true;
  static constexpr bool kHasLevels = true;
  static constexpr Levels kLevels = {{0, 1, 2, 3, 4, 6, 8, 12, 0, -1, -2, -3, -4, -6, -8, -12}};

  ISOBIT_INLINE static void unpack(const uint8_t* __restrict block, Fields& fields) {
    fields.scale = block[0];
    unpack_nibbles<16>(block + 1, fields.stored);
  }
};

}  // namespace isobit
