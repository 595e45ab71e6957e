#pragma once

// The ops that take each row by itself.

#include "backends/cpu/kernels.h"
#include "numerics/experts.h"
#include "numerics/sampling.h"

namespace isobit::cpu::ISOBIT_ISA {

inline void activate_row(const op::Activate& op, const float* x, bool single_x, const float* up,
                         int count, float* out) {
  visit_activation(op.kind, [&](auto kind) {
    int i = 0;
    for (; i + kLanes <= count; i += kLanes) {
      store(out + i,
            activate<kind.value>(single_x ? Floats(x[0]) : load_floats(x + i),
                                 up == nullptr ? Floats(1.0f) : load_floats(up + i), op.limit));
    }
    for (; i < count; ++i)
      out[i] = activate<kind.value>(x[single_x ? 0 : i], up == nullptr ? 1.0f : up[i], op.limit);
  });
}

inline uint64_t sum_row_masses(const float* logits, int count, float top_logit) {
  constexpr int kMostSummed = kLanes << 14;  // a part is at most 2^16
  int64_t mass = 0;
  int i = 0;
  while (i + kLanes <= count) {
    Ints high = {};
    Ints low = {};
    for (const int end = smaller(count, i + kMostSummed); i + kLanes <= end; i += kLanes) {
      const MassParts<Floats> parts = mass_parts(load_floats(logits + i), Floats(top_logit));
      high += Ints(parts.high.lanes) - static_cast<int32_t>(bits_of(kRounder));
      low += Ints(parts.low.lanes) - static_cast<int32_t>(bits_of(kRounder));
    }
    for (int lane = 0; lane < kLanes; ++lane) mass += int64_t{high[lane]} * 65536 + low[lane];
  }
  for (; i < count; ++i) mass += probability_mass(logits[i], top_logit);
  return mass;
}

// The compiler vectorizes the rest from their scalar definitions.

inline void add_row(const float* a, const float* b, int count, float* out) {
  for (int i = 0; i < count; ++i) out[i] = a[i] + b[i];
}

inline void scale_row(const float* x, const float* gain, bool single_gain, int count,
                      float* __restrict out) {
  for (int i = 0; i < count; ++i) out[i] = x[i] * gain[single_gain ? 0 : i];
}

inline void rms_norm_row(const float* x, const float* gain, int count, float epsilon, float* out) {
  rms_norm(x, gain, count, epsilon, out);
}

inline void layer_norm_row(const float* x, const float* gain, const float* bias, int count,
                           float epsilon, float* out) {
  layer_norm(x, gain, bias, count, epsilon, out);
}

inline void rotate_one_head(const float* x, int size, const Rotation* rotations, int pairs,
                            RopePairing pairing, float* out) {
  rotate_head(x, size, rotations, pairs, pairing, out);
}

inline void mix_experts_row(const float* x, const float* route, int chosen, int width, float* out) {
  mix_row(x, route, chosen, width, out);
}

}  // namespace isobit::cpu::ISOBIT_ISA
