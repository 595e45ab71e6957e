#pragma once

// Activation functions. `Real` is float, or a SIMD type with scalar.h's operations.

#include <type_traits>

#include "numerics/functions.h"

namespace isobit {

enum class Activation {
  silu,
  sigmoid,
  gelu_tanh,
  gelu_erf,
  soft_cap,      // limit * tanh(x / limit)
  clamped_silu,  // gpt-oss's: x * sigmoid(1.702 x) * (up + 1), with both clamped to the limit
};

// Calls visit(integral_constant<Activation, kind>{}).
template <class Visit>
void visit_activation(Activation kind, const Visit& visit) {
  using enum Activation;
  if (kind == silu) visit(std::integral_constant<Activation, silu>{});
  if (kind == sigmoid) visit(std::integral_constant<Activation, sigmoid>{});
  if (kind == gelu_tanh) visit(std::integral_constant<Activation, gelu_tanh>{});
  if (kind == gelu_erf) visit(std::integral_constant<Activation, gelu_erf>{});
  if (kind == soft_cap) visit(std::integral_constant<Activation, soft_cap>{});
  if (kind == clamped_silu) visit(std::integral_constant<Activation, clamped_silu>{});
}

// numerator / (1 + 2^exponent).
template <class Real>
ISOBIT_INLINE Real logistic(Real numerator, Real exponent) {
  return numerator / (Real(1.0f) + power_of_two(at_most(exponent, Real(64.0f))));
}

// A function that saturates would otherwise hide an input that is not finite.
template <class Real>
ISOBIT_INLINE Real nan_unless_finite(Real x, Real result) {
  return fused(x, Real(0.0f), result);
}

// -log2(p / (1 - p)) / x, where p is the normal distribution at x. Gives p within 1e-7.
template <class Real>
ISOBIT_INLINE Real normal_log_odds(Real x) {
  const Real square = at_most(x * x, Real(36.0f));
  Real sum = fused(Real(-5.2207213e-09f), square, Real(3.85623455e-07f));
  sum = fused(sum, square, Real(-1.14639831e-05f));
  sum = fused(sum, square, Real(0.000159498437f));
  sum = fused(sum, square, Real(9.50872984e-05f));
  sum = fused(sum, square, Real(-0.104837507f));
  return fused(sum, square, Real(-2.302208f));
}

// The function of x, times `up`.
template <Activation kKind, class Real>
ISOBIT_INLINE Real activate(Real x, Real up, float limit = 0) {
  if constexpr (kKind == Activation::silu) {
    return logistic(x, x * Real(-kLog2E)) * up;
  } else if constexpr (kKind == Activation::sigmoid) {
    return nan_unless_finite(x, logistic(Real(1.0f), x * Real(-kLog2E))) * up;
  } else if constexpr (kKind == Activation::gelu_tanh) {
    return logistic(x, x * fused(x * x, Real(-0.10294324f), Real(-2.3022082f))) * up;
  } else if constexpr (kKind == Activation::gelu_erf) {
    return logistic(x, x * normal_log_odds(x)) * up;
  } else if constexpr (kKind == Activation::soft_cap) {
    const Real e = power_of_two(at_most(x * Real(-2 * kLog2E / limit), Real(64.0f)));
    return nan_unless_finite(x, (Real(1.0f) - e) / (Real(1.0f) + e) * Real(limit)) * up;
  } else {
    const Real gate = at_most(x, Real(limit));
    const Real factor = at_least(at_most(up, Real(limit)), Real(-limit)) + Real(1.0f);
    return nan_unless_finite(x + up, logistic(gate, gate * Real(-1.702f * kLog2E)) * factor);
  }
}

}  // namespace isobit
