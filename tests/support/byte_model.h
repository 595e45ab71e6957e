#pragma once

#include <cstdint>
#include <vector>

#include "isobit/token.h"

namespace isobit::test {

// It is user-defined, so it has a text of its own.
inline constexpr Token kEnd = 256;

// A random model in which a byte's id is its value, and kEnd is the end token.
std::vector<uint8_t> model_with_byte_vocabulary();

}  // namespace isobit::test
