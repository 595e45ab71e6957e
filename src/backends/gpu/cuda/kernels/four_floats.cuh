#pragma once

// Four floats as a `Real` of numerics/activation.h. A scalar division branches, which keeps a
// thread from overlapping one activation with the next.

#include "backends/gpu/cuda/kernels/common.cuh"

namespace isobit::gpu {
namespace fours {

struct Four {
  ISOBIT_INLINE explicit Four(float x) : of{x, x, x, x} {}
  ISOBIT_INLINE explicit Four(float4 x) : of(x) {}
  float4 of;
};

template <class Function, class... Fours>
ISOBIT_INLINE Four each(const Function& function, Fours... x) {
  return Four(
      float4{function(x.of.x...), function(x.of.y...), function(x.of.z...), function(x.of.w...)});
}

#define ISOBIT_EACH(...) [](auto... x) { return __VA_ARGS__; }
ISOBIT_INLINE Four operator+(Four a, Four b) { return each(ISOBIT_EACH((x + ...)), a, b); }
ISOBIT_INLINE Four operator-(Four a, Four b) { return each(ISOBIT_EACH((x - ...)), a, b); }
ISOBIT_INLINE Four operator*(Four a, Four b) { return each(ISOBIT_EACH((x * ...)), a, b); }
ISOBIT_INLINE Four fused(Four a, Four b, Four c) {
  return each(ISOBIT_EACH(isobit::fused(x...)), a, b, c);
}
ISOBIT_INLINE Four at_most(Four a, Four b) {
  return each(ISOBIT_EACH(isobit::at_most(x...)), a, b);
}
ISOBIT_INLINE Four at_least(Four a, Four b) {
  return each(ISOBIT_EACH(isobit::at_least(x...)), a, b);
}
ISOBIT_INLINE Four add_to_exponent(Four a, Four b) {
  return each(ISOBIT_EACH(isobit::add_to_exponent(x...)), a, b);
}
ISOBIT_INLINE Four zero_unless_above(Four a, Four b, Four c) {
  return each(ISOBIT_EACH(isobit::zero_unless_above(x...)), a, b, c);
}

// Only for divisors from 1 to 2^65, as every activation's are. While no step can leave the normal
// numbers, these are the steps of the compiler's own division, with one branch for all four.
ISOBIT_INLINE Four operator/(Four a, Four b) {
#ifdef __CUDA_ARCH__
  const auto is_moderate = [](float x) { return (fabsf(x) >= 0x1p-30f) & (fabsf(x) <= 0x1p60f); };
  if (is_moderate(a.of.x) & is_moderate(a.of.y) & is_moderate(a.of.z) & is_moderate(a.of.w)) {
    return each(
        [](float x, float divisor) {
          float inverse = 0;
          asm("rcp.approx.ftz.f32 %0, %1;" : "=f"(inverse) : "f"(divisor));
          inverse = isobit::fused(inverse, isobit::fused(-divisor, inverse, 1), inverse);
          const float rough = x * inverse;
          return isobit::fused(inverse, isobit::fused(-divisor, rough, x), rough);
        },
        a, b);
  }
#endif
  return each(ISOBIT_EACH((x / ...)), a, b);
}
#undef ISOBIT_EACH

}  // namespace fours

template <Activation kKind>
ISOBIT_DEVICE float4 activate_four(float4 x, float4 up, float limit = 0) {
  return activate<kKind>(fours::Four(x), fours::Four(up), limit).of;
}

}  // namespace isobit::gpu
