#pragma once

// Include after the instruction set's simd_ header.

#include "backends/cpu/kernels/attention.h"
#include "backends/cpu/kernels/matmul.h"
#include "backends/cpu/kernels/quantize.h"
#include "backends/cpu/kernels/recurrence.h"
#include "backends/cpu/kernels/rows.h"

namespace isobit::cpu::ISOBIT_ISA {

inline constexpr Kernels kKernels = {quantize,     matmul,          store_kv,        attend,
                                     rms_norm_row, rotate_one_head, activate_row,    add_row,
                                     scale_row,    layer_norm_row,  mix_experts_row, convolve,
                                     delta_net};

}  // namespace isobit::cpu::ISOBIT_ISA
