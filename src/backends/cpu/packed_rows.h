#pragma once

#include <span>

#include "backends/cpu/packed_layout.h"

namespace isobit::cpu {

// Gives what decode_row gives for the row that was packed.
void decode_packed_row(const PackedMatrix& matrix, int row, std::span<float> out);

}  // namespace isobit::cpu
