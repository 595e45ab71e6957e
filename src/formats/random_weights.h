#pragma once

#include <random>
#include <vector>

#include "formats/tensor_type.h"

namespace isobit {

using Random = std::mt19937_64;

// The standard distributions differ between libraries, so seeded data comes from these.
float uniform(Random& random, float low, float high);
std::vector<float> random_floats(Random& random, size_t count, float magnitude = 1);

// A matrix whose products with values near 1 are near 1.
std::vector<uint8_t> random_weights(Random& random, TensorType type, int rows, int columns);

// A mask over one row, of the bits that hold its floating-point scales and offsets.
std::vector<uint8_t> scale_bits(TensorType type, int columns);

}  // namespace isobit
