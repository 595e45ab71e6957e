#define ISOBIT_ISA portable
#include "backends/cpu/kernels/simd_portable.h"

#include "backends/cpu/kernels/table.h"

const isobit::cpu::Kernels isobit::cpu::kPortableKernels = portable::kKernels;
