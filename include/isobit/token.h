#pragma once

#include <cstdint>

namespace isobit {

// An index into a model's vocabulary.
using Token = int32_t;

}  // namespace isobit
