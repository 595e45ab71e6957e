#pragma once

// The operations that instruction sets spell differently, in plain C++. A "pair" is the two int16
// in a lane.

#define ISOBIT_LANES 4
#include "backends/cpu/kernels/vectors.h"

// Accumulators stay in registers only if every index is a constant. These would not fit anyway,
// and take minutes to compile unrolled.
#define ISOBIT_UNROLL _Pragma("GCC unroll 1")

namespace isobit::cpu::ISOBIT_ISA {

inline constexpr int kRegisters = 16;
// How many tokens' sums a kernel holds at once. Each count up to it is a kernel to compile.
inline constexpr int kRegisterTokens = 1;
// These two are AVX-512's, so that every machine tests its paths. A block is the panels, or strips
// of a KV tile, that share each load of an activation.
inline constexpr int kBlockPanels = 2;
inline constexpr ByteDot kByteDot = ByteDot::unsigned_quads;

template <class Vector, class Lane>
ISOBIT_INLINE Vector from_lanes(const Lane& lane) {
  Vector vector{};
  for (size_t i = 0; i < sizeof vector / sizeof vector[0]; ++i) vector[i] = lane(i);
  return vector;
}

inline Floats fused(Floats a, Floats b, Floats c) {
  return from_lanes<FloatLanes>(
      [&](size_t i) { return isobit::fused(a.lanes[i], b.lanes[i], c.lanes[i]); });
}

inline Floats at_least(Floats x, Floats bound) { return select(x.lanes > bound.lanes, x, bound); }
inline Floats at_most(Floats x, Floats bound) { return select(x.lanes < bound.lanes, x, bound); }

ISOBIT_INLINE Words add_dot_quads(Words sum, Words weights, Words signed_bytes) {
  const Words even = multiply_pairs(weights & 0x00ff00ff, even_signed_bytes(signed_bytes));
  const Words odd = multiply_pairs(weights >> 8 & 0x00ff00ff, odd_signed_bytes(signed_bytes));
  return sum + first_of_pairs(even) + second_of_pairs(even) + first_of_pairs(odd) +
         second_of_pairs(odd);
}

// Each lane's two products, summed.
ISOBIT_INLINE Words dot_pairs(Words a, Words b) {
  return first_of_pairs(a) * first_of_pairs(b) + second_of_pairs(a) * second_of_pairs(b);
}

ISOBIT_INLINE Words add_dot_pairs(Words sum, Words a, Words b) { return sum + dot_pairs(a, b); }

inline Floats load_f16(const uint8_t* from) {
  return from_lanes<FloatLanes>([&](size_t i) { return f16_to_f32(load_u16(from + 2 * i)); });
}

inline Floats load_bf16(const uint8_t* from) {
  return from_lanes<FloatLanes>([&](size_t i) { return bf16_to_f32(load_u16(from + 2 * i)); });
}

// One byte a lane.
inline Words load_bytes(const uint8_t* from) {
  return from_lanes<Words>([&](size_t i) { return from[i]; });
}

inline Words load_signed_bytes(const uint8_t* from) {
  return Words(from_lanes<Ints>([&](size_t i) { return static_cast<int8_t>(from[i]); }));
}

// Two bytes a lane.
inline Words load_signed_byte_pairs(const uint8_t* from) {
  return Words(from_lanes<Shorts>([&](size_t i) { return static_cast<int8_t>(from[i]); }));
}

// Each byte, which is below 16, picks a level.
[[gnu::noinline]] inline Words look_up_bytes(const Levels& levels, Words bytes) {
  const auto indices = Bytes(bytes);
  return Words(from_lanes<Bytes>([&](size_t i) { return levels.of[indices[i]]; }));
}

// Lane i gets the entry whose index is at `indices` + 4 i.
template <class Index>
inline Words gather(const uint32_t* table, const uint8_t* indices) {
  return from_lanes<Words>([&](size_t i) { return table[load<Index>(indices + 4 * i)]; });
}

// The first of each pair from `a`, and the second from `b`.
ISOBIT_INLINE Words join_pairs(Words a, Words b) { return (a & 0xffff) | (b & 0xffff0000); }

// The low 16 bits of each lane of both, in order.
inline Words low_halves(Words first, Words second) {
  return Words(
      from_lanes<Halfwords>([&](size_t i) { return i < kLanes ? first[i] : second[i - kLanes]; }));
}

// Stops the compiler from regrouping integer sums, which makes it spill the accumulators.
ISOBIT_INLINE void pin(Words& /*accumulator*/) {}

}  // namespace isobit::cpu::ISOBIT_ISA
