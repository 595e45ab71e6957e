#pragma once

#include <vector>

#include "formats/encode.h"

namespace isobit::test {

// Over a filler, so that a byte that is never written shows.
inline std::vector<uint8_t> encoded(TensorType type, std::span<const float> weights) {
  std::vector<uint8_t> bytes(row_bytes(type, std::ssize(weights)), 0xcc);
  encode_row(type, weights, bytes.data());
  return bytes;
}

}  // namespace isobit::test
