#include "backends/reference/recurrence.h"

#include "numerics/attention.h"
#include "numerics/recurrence.h"

namespace isobit::reference {
namespace {

float dot(const float* a, const float* b, int size) {
  float lanes[kDeltaLanes] = {};
  for (int i = 0; i < size; ++i) lanes[i % kDeltaLanes] = fused(a[i], b[i], lanes[i % kDeltaLanes]);
  return sum_key_lanes(lanes);
}

std::vector<float> unit_vector(const float* x, int size, float epsilon) {
  const float factor = unit_factor(dot(x, x, size), epsilon);
  std::vector<float> unit(x, x + size);
  for (float& element : unit) element *= factor;
  return unit;
}

}  // namespace

void convolve(const op::Convolve& op, const Node& node, const float* x, float* state, float* out) {
  const int last = op.taps - 1;
  for (int channel = 0; channel < node.width; ++channel) {
    float* history = state + channel * last;
    float sum = 0;
    for (int tap = 0; tap <= last; ++tap) {
      const float input = tap < last ? history[tap] : x[channel];
      sum = fused(node.gain[tap * node.width + channel], input, sum);
      if (tap > 0) history[tap - 1] = input;
    }
    out[channel] = activate<Activation::silu>(sum, 1.0f);
  }
}

void delta_net(const op::DeltaNet& op, const Node& node, const float* qkv, const float* alpha,
               const float* beta, float* state, float* out) {
  const int size = op.key_size;
  const float* keys = qkv + op.key_heads * size;
  const float* values = keys + op.key_heads * size;
  const float scale = 1.0f / square_root(static_cast<float>(size));
  for (int head = 0; head < node.width / op.value_size; ++head) {
    const std::vector<float> query =
        unit_vector(qkv + head % op.key_heads * size, size, op.epsilon);
    const std::vector<float> key = unit_vector(keys + head % op.key_heads * size, size, op.epsilon);
    const DeltaGates gates = delta_gates(alpha[head], beta[head], node.gain[head], node.bias[head]);
    for (int at = head * op.value_size; at < (head + 1) * op.value_size; ++at) {
      float* column = state + at * size;
      const float correction = delta_correction(values[at], dot(column, key.data(), size), gates);
      for (int i = 0; i < size; ++i)
        column[i] = next_state(column[i], gates.decay, key[i], correction);
      out[at] = dot(column, query.data(), size) * scale;
    }
  }
}

}  // namespace isobit::reference
