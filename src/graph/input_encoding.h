#pragma once

#include "formats/tensor_type.h"
#include "isobit/options.h"
#include "numerics/quantize.h"

namespace isobit {

// What a matmul turns its input into. It is part of the function, so every backend follows it; how
// the codes lie in memory is each backend's own affair.
enum class InputEncoding {
  floats,
  int8_groups,  // each kGroupSize elements share a scale
  int16_groups,
  r8_row,  // the whole row shares one: see numerics/long_sums.h
  q16_row,
};

inline InputEncoding input_encoding(TensorType weights, const FunctionOptions& function) {
  if (weights == TensorType::r8) return InputEncoding::r8_row;
  if (weights == TensorType::q16) return InputEncoding::q16_row;
  if (!type_info(weights).quantized) return InputEncoding::floats;
  return function.activations == ActivationWidth::int8 ? InputEncoding::int8_groups
                                                       : InputEncoding::int16_groups;
}

// The largest code, for an encoding by groups.
constexpr float code_bound(InputEncoding encoding) {
  return encoding == InputEncoding::int8_groups ? kInt8Bound : kInt16Bound;
}

}  // namespace isobit
