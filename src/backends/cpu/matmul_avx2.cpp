#ifdef __x86_64__

#define ISOBIT_ISA avx2
#include "backends/cpu/kernels/simd_avx2.h"

#include "backends/cpu/kernels/matmul.h"
#include "backends/cpu/kernels/multiply_panels.h"

void isobit::cpu::avx2::matmul(const PackedMatrix& matrix, int first_panel, int last_panel,
                               const MatMulInput& input, float* out, uint8_t* scratch) {
  multiply_panels(matrix, first_panel, last_panel, input, out, scratch);
}

#endif
