#pragma once

#include "backends/cpu/activations.h"

namespace isobit::cpu::ISOBIT_ISA {

// In a file of its own, since it takes long to compile.
void matmul(const PackedMatrix& matrix, int first_panel, int last_panel, const MatMulInput& input,
            float* out, uint8_t* scratch);

}  // namespace isobit::cpu::ISOBIT_ISA
