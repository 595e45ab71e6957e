#pragma once

#include "backends/cpu/activations.h"

namespace isobit::cpu::ISOBIT_ISA {

template <int kDistance, int... kLane>
ISOBIT_INLINE Words swap_lanes(Words x, std::integer_sequence<int, kLane...> /*lanes*/) {
  return __builtin_shufflevector(x, x, (kLane ^ kDistance)...);
}

template <int kDistance = kLanes / 2, class Combine>
ISOBIT_INLINE uint32_t reduce_lanes(Words x, const Combine& combine) {
  if constexpr (kDistance == 0) {
    return x[0];
  } else {
    const Words others = swap_lanes<kDistance>(x, std::make_integer_sequence<int, kLanes>{});
    return reduce_lanes<kDistance / 2>(combine(x, others), combine);
  }
}

}  // namespace isobit::cpu::ISOBIT_ISA
