#define ISOBIT_ISA portable
#include "backends/cpu/kernels/simd_portable.h"

#include "backends/cpu/kernels/matmul.h"
#include "backends/cpu/kernels/multiply_panels.h"

void isobit::cpu::portable::matmul(const PackedMatrix& matrix, int first_panel, int last_panel,
                                   const MatMulInput& input, float* out, uint8_t* scratch) {
  multiply_panels(matrix, first_panel, last_panel, input, out, scratch);
}
