#pragma once

#include "backends/cpu/long_layout.h"

namespace isobit::cpu::ISOBIT_ISA {

// In a file of their own, since they take long to compile.
LongKernels long_kernels();

}  // namespace isobit::cpu::ISOBIT_ISA
