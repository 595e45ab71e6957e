#pragma once

// Include after the instruction set's simd_ header.

#include "backends/cpu/kernels/attention.h"
#include "backends/cpu/kernels/matmul.h"
#include "backends/cpu/kernels/quantize.h"

namespace isobit::cpu::ISOBIT_ISA {

inline void swiglu_row(const float* gate, const float* up, int count, float* out) {
  int i = 0;
  for (; i + kLanes <= count; i += kLanes) {
    store(out + i, swiglu(load_floats(gate + i), load_floats(up + i)));
  }
  for (; i < count; ++i) out[i] = swiglu(gate[i], up[i]);
}

// The compiler vectorizes the next three from their scalar definitions.

inline void add_row(const float* a, const float* b, int count, float* __restrict out) {
  for (int i = 0; i < count; ++i) out[i] = a[i] + b[i];
}

inline void rms_norm_row(const float* x, const float* gain, int count, float epsilon, float* out) {
  rms_norm(x, gain, count, epsilon, out);
}

inline void rotate_one_head(const float* x, int size, const Rotation* rotations, int pairs,
                            RopePairing pairing, float* out) {
  rotate_head(x, size, rotations, pairs, pairing, out);
}

inline constexpr Kernels kKernels = {quantize,     matmul,          store_kv,   attend,
                                     rms_norm_row, rotate_one_head, swiglu_row, add_row};

}  // namespace isobit::cpu::ISOBIT_ISA
