#pragma once

// Vectors of ISOBIT_LANES lanes, with the operations that every instruction set spells the same
// way.

#include <utility>

#include "backends/cpu/activations.h"

namespace isobit::cpu::ISOBIT_ISA {

// A tile is the rows of a panel that one vector holds.
inline constexpr int kLanes = ISOBIT_LANES;
inline constexpr int kPanelTiles = kPanelRows / kLanes;

using FloatLanes = float __attribute__((vector_size(4 * kLanes)));
using Words = uint32_t __attribute__((vector_size(4 * kLanes)));
using Ints = int32_t __attribute__((vector_size(4 * kLanes)));
using Shorts = int16_t __attribute__((vector_size(4 * kLanes)));
using Halfwords = uint16_t __attribute__((vector_size(4 * kLanes)));
using Bytes = int8_t __attribute__((vector_size(4 * kLanes)));

// A class, so that the templates in numerics/ find its overloads.
struct Floats {
  Floats() = default;
  ISOBIT_INLINE Floats(FloatLanes all) : lanes(all) {}
  // Subtracting zero copies x to every lane, where adding it would change -0.
  ISOBIT_INLINE explicit Floats(float x) : lanes(x - FloatLanes{}) {}

  FloatLanes lanes;
};

ISOBIT_INLINE Floats operator+(Floats a, Floats b) { return a.lanes + b.lanes; }
ISOBIT_INLINE Floats operator-(Floats a, Floats b) { return a.lanes - b.lanes; }
ISOBIT_INLINE Floats operator*(Floats a, Floats b) { return a.lanes * b.lanes; }
ISOBIT_INLINE Floats operator/(Floats a, Floats b) { return a.lanes / b.lanes; }

template <class Vector>
ISOBIT_INLINE Vector load(const void* from) {
  Vector vector;
  __builtin_memcpy(&vector, from, sizeof vector);
  return vector;
}

ISOBIT_INLINE Floats load_floats(const void* from) { return load<FloatLanes>(from); }
ISOBIT_INLINE void store(float* to, Floats x) { __builtin_memcpy(to, &x.lanes, sizeof x.lanes); }

ISOBIT_INLINE Words splat(uint32_t word) { return Words{} + word; }
ISOBIT_INLINE Words broadcast_word(const void* from) { return splat(load<uint32_t>(from)); }
ISOBIT_INLINE Words splat_pair(int16_t x) { return splat(static_cast<uint16_t>(x) * 0x10001u); }

template <int... kLane>
ISOBIT_INLINE Ints lane_numbers(std::integer_sequence<int, kLane...> /*lanes*/) {
  return Ints{kLane...};
}
ISOBIT_INLINE Ints lane_numbers() {
  return lane_numbers(std::make_integer_sequence<int, kLanes>{});
}

// An instruction set defines the one that its kByteDot calls for. The first sums adjacent products
// into pairs, and callers see to it that the sums fit. The second adds each lane's four products.
Words dot_bytes(Words unsigned_bytes, Words signed_bytes);
Words add_dot_quads(Words sum, Words weights, Words signed_bytes);

ISOBIT_INLINE Words first_of_pairs(Words pairs) { return Words(Ints(pairs << 16) >> 16); }
ISOBIT_INLINE Words second_of_pairs(Words pairs) { return Words(Ints(pairs) >> 16); }
ISOBIT_INLINE Words even_signed_bytes(Words bytes) {
  return Words(Shorts(Halfwords(bytes) << 8) >> 8);
}
ISOBIT_INLINE Words odd_signed_bytes(Words bytes) { return Words(Shorts(bytes) >> 8); }

ISOBIT_INLINE Words add_pairs(Words a, Words b) { return Words(Halfwords(a) + Halfwords(b)); }
ISOBIT_INLINE Words multiply_pairs(Words a, Words b) { return Words(Halfwords(a) * Halfwords(b)); }

ISOBIT_INLINE Floats to_floats(Words signed_words) {
  return __builtin_convertvector(Ints(signed_words), FloatLanes);
}

ISOBIT_INLINE Floats select(Ints mask, Floats if_set, Floats otherwise) {
  return FloatLanes((Ints(if_set.lanes) & mask) | (Ints(otherwise.lanes) & ~mask));
}

ISOBIT_INLINE Floats zero_unless_above(Floats value, Floats x, Floats bound) {
  return FloatLanes(Ints(value.lanes) & (x.lanes > bound.lanes));
}

ISOBIT_INLINE Floats zero_if_below(Floats x, Floats bound) {
  return FloatLanes(Ints(x.lanes) & ~(FloatLanes(Words(x.lanes) & 0x7fffffff) < bound.lanes));
}

ISOBIT_INLINE Floats add_to_exponent(Floats x, Floats n_with_rounder) {
  return FloatLanes(Words(x.lanes) + (Words(n_with_rounder.lanes) << 23));
}

ISOBIT_INLINE int smaller(int a, int b) { return a < b ? a : b; }

template <int kValue>
struct Constant {
  static constexpr int value = kValue;
};

// Calls work(Constant<count>{}), for a count from 1 to kMost.
template <int kMost, class Work>
ISOBIT_INLINE void with_constant(int count, const Work& work) {
  if (count == kMost) {
    work(Constant<kMost>{});
  } else if constexpr (kMost > 1) {
    with_constant<kMost - 1>(count, work);
  }
}

}  // namespace isobit::cpu::ISOBIT_ISA

#define ISOBIT_INLINE_LAMBDA __attribute__((always_inline))
