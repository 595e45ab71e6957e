#pragma once

// The operations that instruction sets spell differently, in plain C++. A "pair" is the two int16
// in a lane.

#include "backends/cpu/kernels/vectors.h"

// Unrolled, these lanes would not fit in registers anyway, and take minutes to compile.
#define ISOBIT_UNROLL _Pragma("GCC unroll 1")

namespace isobit::cpu::ISOBIT_ISA {

using Shorts = int16_t __attribute__((vector_size(32)));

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
inline Words load_signed_bytes(const uint8_t* from) {
  return Words(from_lanes<Ints>([&](size_t i) { return static_cast<int8_t>(from[i]); }));
}

// 16 bytes, two a lane.
inline Words load_signed_byte_pairs(const uint8_t* from) {
  return Words(from_lanes<Shorts>([&](size_t i) { return static_cast<int8_t>(from[i]); }));
}

// The low 16 bits of 16 lanes, in order.
inline Words low_halves(Words first, Words second) {
  return Words(from_lanes<Halfwords>([&](size_t i) { return i < 8 ? first[i] : second[i - 8]; }));
}

ISOBIT_INLINE void pin(Words& /*accumulator*/) {}

}  // namespace isobit::cpu::ISOBIT_ISA
