#pragma once

#include <cstddef>
#include <span>
#include <string_view>

#include "formats/block.h"

namespace isobit {

struct TypeInfo {
  TensorType type;
  std::string_view name;
  int block_weights;
  int block_bytes;
  bool quantized;
  int blocks_per_scale;  // if not 1, the f16 that they share is not in block_bytes
};

// Those that files hold.
std::span<const TypeInfo> all_types();
// Those, and then the ones that are only made at load, but for formats/long_rows.h.
std::span<const TypeInfo> all_runnable_types();
const TypeInfo& type_info(TensorType type);

// Throws, naming the format, if it is not one that we read from files.
TensorType tensor_type_from_id(uint32_t id);

// `columns` must be a whole number of blocks.
size_t row_bytes(TensorType type, int64_t columns);

// Decodes weights.size() weights, a whole number of blocks.
void decode_row(TensorType type, const uint8_t* row, std::span<float> weights);

}  // namespace isobit
