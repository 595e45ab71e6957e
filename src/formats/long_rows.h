#pragma once

// R8 and Q16, the formats of numerics/long_sums.h. They are made at load, and no file holds them. A
// row is an f32 scale, and then its codes in whole blocks.

#include <span>

#include "formats/tensor_type.h"

namespace isobit {

inline constexpr TensorType kLongRowTypes[] = {TensorType::r8, TensorType::q16};

ISOBIT_INLINE constexpr bool has_long_rows(TensorType type) {
  return type == TensorType::r8 || type == TensorType::q16;
}

inline constexpr int kLongRowScaleBytes = sizeof(float);

// A weight that is not finite makes the row's scale NaN.
void encode_long_row(TensorType type, std::span<const float> weights, uint8_t* row);
void decode_long_row(TensorType type, const uint8_t* row, std::span<float> weights);

}  // namespace isobit
