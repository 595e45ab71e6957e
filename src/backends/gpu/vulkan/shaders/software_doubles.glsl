// Finite doubles, as their bits, for devices that have none. A result under 2^-1022 becomes zero.
#ifndef SOFTWARE_DOUBLES_GLSL
#define SOFTWARE_DOUBLES_GLSL

#include "software_floats.glsl"

#define Double uint64_t

const Double kDoubleSign = 1ul << 63;
const Double kDoubleOne = 1023ul << 52;

int exponent_of(Double x) { return int(x >> 52) & 0x7ff; }

// Bit 52 stands for 1.
uint64_t mantissa_of(Double x) {
  return exponent_of(x) == 0 ? 0ul : x & (1ul << 52) - 1ul | 1ul << 52;
}

// Bit 61 of `size` stands for 1, and its lowest is set if any was lost below it.
Double rounded_double(uint64_t size, int exponent, Double sign) {
  const int top = max(top_bit(size), 0);
  const uint64_t aligned = size << (62 - top);
  const uint64_t mantissa = (aligned + 0x1fful + (aligned >> 10 & 1ul)) >> 10;
  const int below = exponent + top - 62;
  return size == 0ul || below < 0 ? sign : sign | (uint64_t(below) << 52) + mantissa;
}

Double double_from(int x) { return rounded_double(uint64_t(x), 1023 + 61, 0ul); }

Double double_from(float x) {
  const FloatParts parts = parts_of(x);
  return rounded_double(uint64_t(parts.mantissa) << 38, parts.exponent + 1023 - 127,
                        uint64_t(bits_of(x) & kSignBit) << 32);
}

float float_from(Double x) {
  const uint magnitude =
      rounded_magnitude(sticky_high_word(mantissa_of(x) << 10), exponent_of(x) - 1023 + 127);
  return float_from_bits(magnitude | uint(x >> 32) & kSignBit);
}

// The low bits of a whole number.
uint low_bits_of(Double x) {
  const int shift = clamp(exponent_of(x) - 1075, -63, 63);
  const uint size = uint(shift < 0 ? mantissa_of(x) >> -shift : mantissa_of(x) << shift);
  return x >= kDoubleSign ? -size : size;
}

Double double_times(Double a, Double b) {
  const uint64_t x = mantissa_of(a) << 10;
  const uint64_t y = mantissa_of(b) << 10;
  const uint64_t low = uint64_t(uint(x)) * uint(y);
  const uint64_t middle = (x >> 32) * uint(y) + (y >> 32) * uint(x) + (low >> 32);
  const uint64_t high = (x >> 32) * (y >> 32) + (middle >> 32);
  return rounded_double(high | uint64_t((uint(middle) | uint(low)) != 0u),
                        exponent_of(a) + exponent_of(b) - 1022, (a ^ b) & kDoubleSign);
}

Double double_plus(Double a, Double b) {
  const bool a_leads = (a & ~kDoubleSign) >= (b & ~kDoubleSign);
  const Double larger = a_leads ? a : b;
  const Double smaller = a_leads ? b : a;
  const int shift = min(exponent_of(larger) - exponent_of(smaller), 63);
  const uint64_t trailing = mantissa_of(smaller) << 9;
  uint64_t aligned = trailing >> shift;
  aligned |= uint64_t(aligned << shift != trailing);
  const uint64_t size = (mantissa_of(larger) << 9) + ((a ^ b) >= kDoubleSign ? -aligned : aligned);
  return rounded_double(size, exponent_of(larger), (size == 0ul ? a & b : larger) & kDoubleSign);
}

Double double_minus(Double a, Double b) { return double_plus(a, b ^ kDoubleSign); }

#endif
