#ifdef __x86_64__

#define ISOBIT_ISA avx2
#include "backends/cpu/kernels/simd_avx2.h"

#include "backends/cpu/kernels/table.h"

const isobit::cpu::Kernels isobit::cpu::kAvx2Kernels = avx2::kKernels;

#endif
