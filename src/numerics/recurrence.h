#pragma once

// The scalar steps of Gated DeltaNet. docs/numerics.md shows how they fit together.

#include "numerics/activation.h"

namespace isobit {

inline constexpr int kMaxTaps = 4;
inline constexpr int kMaxDeltaSize = 128;
// A sum over a key's elements puts element i in lane i mod 8, and ends as sum_key_lanes does.
inline constexpr int kDeltaLanes = 8;

// ln(1 + e^x).
ISOBIT_INLINE float softplus(float x) {
  if (!(x < 20.0f)) return x;
  const float e = power_of_two(x * kLog2E);
  const float sum = 1.0f + e;
  // The last factor undoes the rounding of the sum.
  return sum == 1.0f ? e : natural_log(sum) * (e / (sum - 1.0f));
}

// How much of a head's state one token keeps, and how strongly it writes.
struct DeltaGates {
  float decay;
  float strength;
};

// `rate` is never positive.
ISOBIT_INLINE DeltaGates delta_gates(float alpha, float beta, float rate, float alpha_bias) {
  const float exponent = rate * softplus(alpha + alpha_bias) * kLog2E;
  return {nan_unless_finite(exponent, power_of_two(exponent)),
          activate<Activation::sigmoid>(beta, 1.0f)};
}

// What a query or key whose squares sum to `squares` is multiplied by.
ISOBIT_INLINE float unit_factor(float squares, float epsilon) {
  return 1.0f / square_root(squares + epsilon);
}

// `recalled` is the old state's product with the key.
template <class Real>
ISOBIT_INLINE Real delta_correction(Real value, Real recalled, DeltaGates gates) {
  return fused(recalled, Real(-gates.decay), value) * Real(gates.strength);
}

// Tiny state becomes +0, since it would otherwise stick at a subnormal, which is slow.
template <class Real>
ISOBIT_INLINE Real next_state(Real state, Real decay, Real key, Real correction) {
  return zero_if_below(fused(key, correction, state * decay), Real(0x1p-60f));
}

}  // namespace isobit
