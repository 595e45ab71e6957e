#pragma once

#include <span>
#include <string_view>

#include "formats/tensor_type.h"

namespace isobit::store {

// A weight format that conversion can write.
struct Encoder {
  TensorType type;
  uint32_t file_type;  // the value of general.file_type
  // Encodes one block of finite weights. Returns false if they are too large for the format.
  bool (*encode_block)(const float* weights, uint8_t* block);

  // Encodes whole blocks. Throws if a weight is not finite or too large.
  void encode(std::span<const float> weights, uint8_t* bytes) const;
};

// By the format's name, in either case. Null if we cannot write it.
const Encoder* find_encoder(std::string_view name);

// As find_encoder, but throws, listing the known names.
const Encoder& encoder_named(std::string_view name);

}  // namespace isobit::store
