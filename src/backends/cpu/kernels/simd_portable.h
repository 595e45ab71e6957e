#pragma once

// The operations that instruction sets spell differently, in plain C++. A "pair" is the two int16
// in a lane.

#include "backends/cpu/kernels/vectors.h"

// Unrolled, these lanes would not fit in registers anyway, and take minutes to compile.
#define ISOBIT_UNROLL _Pragma("GCC unroll 1")

namespace isobit::cpu::ISOBIT_ISA {

// How many tokens' sums a kernel holds at once. Each count up to it is a kernel to compile.
inline constexpr int kRegisterTokens = 1;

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

// Adjacent products summed into pairs. Callers see to it that the sums fit.
ISOBIT_INLINE Words dot_bytes(Words unsigned_bytes, Words signed_bytes) {
  const auto a = Halfwords(unsigned_bytes);
  const auto even = Halfwords(Shorts(Halfwords(signed_bytes) << 8) >> 8);
  const auto odd = Halfwords(Shorts(signed_bytes) >> 8);
  return Words((a & 0xff) * even + (a >> 8) * odd);
}

// Each lane's two products, summed.
ISOBIT_INLINE Words dot_pairs(Words a, Words b) {
  return Words(Ints(a << 16) >> 16) * Words(Ints(b << 16) >> 16) +
         Words(Ints(a) >> 16) * Words(Ints(b) >> 16);
}

inline Floats load_f16(const uint8_t* from) {
  return from_lanes<FloatLanes>([&](size_t i) { return f16_to_f32(load_u16(from + 2 * i)); });
}

inline Floats load_bf16(const uint8_t* from) {
  return from_lanes<FloatLanes>([&](size_t i) { return bf16_to_f32(load_u16(from + 2 * i)); });
}

// 8 bytes, one a lane.
inline Words load_bytes(const uint8_t* from) {
  return from_lanes<Words>([&](size_t i) { return from[i]; });
}

inline Words load_signed_bytes(const uint8_t* from) {
  return Words(from_lanes<Ints>([&](size_t i) { return static_cast<int8_t>(from[i]); }));
}

// 16 bytes, two a lane.
inline Words load_signed_byte_pairs(const uint8_t* from) {
  return Words(from_lanes<Shorts>([&](size_t i) { return static_cast<int8_t>(from[i]); }));
}

// Each byte, which is below 16, picks a level.
[[gnu::noinline]] inline Words look_up_bytes(const Levels& levels, Words bytes) {
  using Bytes = int8_t __attribute__((vector_size(32)));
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

// The low 16 bits of 16 lanes, in order.
inline Words low_halves(Words first, Words second) {
  return Words(from_lanes<Halfwords>([&](size_t i) { return i < 8 ? first[i] : second[i - 8]; }));
}

ISOBIT_INLINE void pin(Words& /*accumulator*/) {}

}  // namespace isobit::cpu::ISOBIT_ISA
