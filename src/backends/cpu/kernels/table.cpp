#include "backends/cpu/kernels/simd.h"

#include "backends/cpu/kernels/attention.h"
#include "backends/cpu/kernels/long_sums.h"
#include "backends/cpu/kernels/matmul.h"
#include "backends/cpu/kernels/rows.h"
#ifndef ISOBIT_EXTENDS_AVX2
#include "backends/cpu/kernels/quantize.h"
#include "backends/cpu/kernels/recurrence.h"
#endif

namespace isobit::cpu::ISOBIT_ISA {

Kernels kernels() {
#ifdef ISOBIT_EXTENDS_AVX2
  Kernels table = avx2::kernels();
#else
  Kernels table = {.quantize = quantize,
                   .store_kv = store_kv,
                   .rms_norm = rms_norm_row,
                   .rotate_head = rotate_one_head,
                   .add = add_row,
                   .scale = scale_row,
                   .layer_norm = layer_norm_row,
                   .mix_experts = mix_experts_row,
                   .convolve = convolve,
                   .delta_net = delta_net};
#endif
  table.byte_dot = kByteDot;
  table.matmul = matmul;
  table.long_sums = long_kernels();
  table.attend_span = attend_span;
  table.attend = attend;
  table.activate = activate_row;
  table.sum_masses = sum_row_masses;
  return table;
}

}  // namespace isobit::cpu::ISOBIT_ISA
