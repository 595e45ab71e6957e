#pragma once

namespace isobit {

template <class Integer>
[[gnu::always_inline]] constexpr Integer divide_up(Integer value, Integer divisor) {
  return (value + divisor - 1) / divisor;
}

template <class Integer>
[[gnu::always_inline]] constexpr Integer round_up(Integer value, Integer multiple) {
  return divide_up(value, multiple) * multiple;
}

}  // namespace isobit
