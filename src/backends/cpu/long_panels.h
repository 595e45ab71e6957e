#pragma once

#include <span>

#include "backends/cpu/long_layout.h"
#include "graph/graph.h"

namespace isobit::cpu {

// Packs some rows of an r8 or q16 weight, which it first makes if the file has another type.
void pack_long_panels(const Weight& weight, int first_row, int count, const LongKernels& kernels,
                      uint8_t* panels);

// Gives what decode_row gives for the row that was packed.
void decode_long_panel_row(TensorType type, const uint8_t* panel, int row, std::span<float> out);

}  // namespace isobit::cpu
