#pragma once

#include "backends/cpu/kernels/rows.h"
#include "numerics/recurrence.h"

namespace isobit::cpu::ISOBIT_ISA {

static_assert(kDeltaLanes % kLanes == 0 && kDeltaLanes == kKeyLanes);

// The state is [tap][channel].
inline void convolve(const ConvolveTask& task) {
  const int last = task.taps - 1;
  const size_t width = task.width;
  const int count = task.channels;
  for (int row = 0; row < task.rows; ++row) {
    float* sums = task.out + row * width;
    for (int i = 0; i < count; ++i) sums[i] = 0;
    for (int tap = 0; tap <= last; ++tap) {
      const float* input = tap < last ? task.state + tap * width : task.x + row * width;
      const float* weights = task.weights + tap * width;
      for (int i = 0; i < count; ++i) sums[i] = isobit::fused(weights[i], input[i], sums[i]);
      if (tap > 0) __builtin_memcpy(task.state + (tap - 1) * width, input, count * sizeof(float));
    }
    activate_row({Activation::silu, 0}, sums, false, nullptr, count, sums);
  }
}

ISOBIT_INLINE void make_unit(const float* x, int size, float epsilon, float* unit) {
  float squares[kDeltaLanes] = {};
  for (int start = 0; start < size; start += kDeltaLanes) {
    for (int i = 0; i < kDeltaLanes; i += kLanes) {
      const Floats elements = load_floats(x + start + i);
      store(squares + i, fused(elements, elements, load_floats(squares + i)));
    }
  }
  const Floats factor(unit_factor(sum_key_lanes(squares), epsilon));
  for (int i = 0; i < size; i += kLanes) store(unit + i, load_floats(x + i) * factor);
}

// The product of `vector` with a column in each lane, whose elements i are element(i).
template <class Element>
ISOBIT_INLINE Floats dot_columns(const float* vector, int size, const Element& element) {
  Floats sums[kDeltaLanes];
  ISOBIT_UNROLL
  for (Floats& sum : sums) sum = Floats(0.0f);
  for (int start = 0; start < size; start += kDeltaLanes) {
    ISOBIT_UNROLL
    for (int i = 0; i < kDeltaLanes; ++i)
      sums[i] = fused(element(start + i), Floats(vector[start + i]), sums[i]);
  }
  return ((sums[0] + sums[1]) + (sums[2] + sums[3])) + ((sums[4] + sums[5]) + (sums[6] + sums[7]));
}

// The state is [column / kLanes][key element][column % kLanes].
inline void delta_net(const DeltaNetTask& task) {
  const int size = task.op.key_size;
  const Floats scale(1.0f / square_root(static_cast<float>(size)));
  for (size_t row = 0; row < static_cast<size_t>(task.rows); ++row) {
    float query[kMaxDeltaSize];
    float key[kMaxDeltaSize];
    make_unit(task.queries + row * task.input_width, size, task.op.epsilon, query);
    make_unit(task.keys + row * task.input_width, size, task.op.epsilon, key);
    const DeltaGates gates = delta_gates(task.alpha[row * task.heads], task.beta[row * task.heads],
                                         task.rate, task.alpha_bias);
    for (int column = 0; column < task.op.value_size; column += kLanes) {
      float* __restrict state = task.state + column * size;
      const auto old = [&](int i) ISOBIT_INLINE_LAMBDA { return load_floats(state + i * kLanes); };
      const Floats correction =
          delta_correction(load_floats(task.values + row * task.input_width + column),
                           dot_columns(key, size, old), gates);
      const Floats out = dot_columns(query, size, [&](int i) ISOBIT_INLINE_LAMBDA {
        const Floats next = next_state(old(i), Floats(gates.decay), Floats(key[i]), correction);
        store(state + i * kLanes, next);
        return next;
      });
      store(task.out + row * task.heads * task.op.value_size + column, out * scale);
    }
  }
}

}  // namespace isobit::cpu::ISOBIT_ISA
