#pragma once

// The encoders that are fast enough to run at load. They obey the scalar rules, so they give the
// same bytes everywhere, provided that the thread is in the standard floating-point mode.

#include <optional>
#include <span>
#include <string_view>

#include "formats/tensor_type.h"

namespace isobit {

// The value of --requant that leaves weights as the file has them.
inline constexpr const char* kNoRequant = "none";

// The format that a value of --requant, or of --embd, names. Throws, listing the known values.
// kNoRequant and the empty value name none.
std::optional<TensorType> requant_type(std::string_view value);
TensorType embedding_type(std::string_view value);

// Writes row_bytes(type, weights.size()) bytes, for any format that those two give. Quantized rows
// must be whole groups. Throws if a weight is not finite, or too large for the format.
void encode_row(TensorType type, std::span<const float> weights, uint8_t* row);

// Whole groups of finite weights, as one f16 scale and then each group's codes. One group gives the
// block that llama.cpp makes. They return false if the scale is too large.
bool encode_q8_0_groups(std::span<const float> weights, uint8_t* bytes);
bool encode_q4_0_groups(std::span<const float> weights, uint8_t* bytes);

}  // namespace isobit
