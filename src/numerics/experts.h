#pragma once

// Choosing experts. A route is one row: the chosen experts' indices in ascending order, as floats,
// and then their weights.

#include "numerics/functions.h"

namespace isobit {

inline constexpr int kMaxExperts = 1024;
inline constexpr int kMaxChosenExperts = 32;

// Before the chosen experts' masses are divided by their sum.
ISOBIT_INLINE float expert_mass(float logit, float top) {
  return power_of_two((logit - top) * kLog2E);
}

// The largest logits win, and ties go to the lowest index. If any is not finite, the first experts
// are chosen with weights of NaN. `gains` may be null.
inline void route_row(const float* logits, int experts, int chosen, const float* gains,
                      float* route) {
  bool finite = true;
  for (int expert = 0; expert < experts; ++expert) finite = finite && is_finite(logits[expert]);
  bool taken[kMaxExperts] = {};
  float top = quiet_nan();
  for (int rank = 0; rank < chosen; ++rank) {
    int best = -1;
    for (int expert = 0; expert < experts; ++expert) {
      if (!taken[expert] && (best < 0 || (finite && logits[expert] > logits[best]))) best = expert;
    }
    taken[best] = true;
    if (rank == 0) top = logits[best];
  }
  float* weights = route + chosen;
  float sum = 0;
  for (int expert = 0, slot = 0; expert < experts; ++expert) {
    if (!taken[expert]) continue;
    route[slot] = static_cast<float>(expert);
    sum += weights[slot++] = expert_mass(logits[expert], top);
  }
  for (int slot = 0; slot < chosen; ++slot) {
    const float gain = gains == nullptr ? 1.0f : gains[static_cast<int>(route[slot])];
    weights[slot] = finite ? weights[slot] / sum * gain : quiet_nan();
  }
}

// The weighted sum of the chosen experts' rows of `width`, in their order.
ISOBIT_INLINE void mix_row(const float* __restrict x, const float* route, int chosen, int width,
                           float* __restrict out) {
  for (int i = 0; i < width; ++i) out[i] = 0;
  for (int slot = 0; slot < chosen; ++slot) {
    const float weight = route[chosen + slot];
    for (int i = 0; i < width; ++i) out[i] = fused(weight, x[slot * width + i], out[i]);
  }
}

}  // namespace isobit
