// IEEE arithmetic in integers, for what a device gets wrong. It has no loops and few branches,
// since drivers inline it at every use. Only exact.glsl calls it.
#ifndef SOFTWARE_FLOATS_GLSL
#define SOFTWARE_FLOATS_GLSL

#include "float_bits.glsl"

// The only approximations in any shader. Vulkan holds both within 2.5 units in the last place, and
// no result depends on their last bits. The mask marks them for the test that scans the shaders.
float rough_inverse(float x) { return float_from_bits(bits_of(1.0 / x) & ~1u); }
float rough_inverse_root(float x) { return float_from_bits(bits_of(inversesqrt(x)) & ~1u); }

// The bits of |x| * 2^149 are these plus kSubnormalShift. So subnormals have exponents below 1.
const int kSubnormalShift = 149 << 23;
int normalized_bits(float x) {
  const uint magnitude = magnitude_bits(x);
  return magnitude < kLeastNormalBits ? floatBitsToInt(float(magnitude)) - kSubnormalShift
                                      : int(magnitude);
}

struct FloatParts {
  uint mantissa;  // of 24 bits, or 0
  int exponent;   // biased
};

FloatParts parts_of(float x) {
  const int bits = normalized_bits(x);
  return FloatParts(magnitude_bits(x) == 0u ? 0u : uint(bits) & 0x7fffffu | kLeastNormalBits,
                    bits >> 23);
}

// The mantissa's top bit is bit 30, and its lowest is set if any was lost below it.
uint rounded_magnitude(uint mantissa, int exponent) {
  const int shift = clamp(1 - exponent, 0, 31);
  uint kept = mantissa >> shift;
  kept |= uint(kept << shift != mantissa);
  const uint rounded = (kept + 0x3fu + (kept >> 7 & 1u)) >> 7;
  return min((uint(clamp(exponent, 1, 255) - 1) << 23) + rounded, kInfinityBits);
}

// Of a number from 1 to 2^64 - 1.
int top_bit(uint64_t x) {
  const uint high = uint(x >> 32);
  return high != 0u ? 32 + findMSB(high) : findMSB(uint(x));
}

// The high word, with its lowest bit set if the low word has any.
uint sticky_high_word(uint64_t x) { return uint(x >> 32) | uint(uint(x) != 0u); }

// Both are under 2^-100. Times 2^149 they are whole numbers, whose sum rounds as theirs does.
float sum_of_tiny(float a, float b) {
  const uint sign_a = bits_of(a) & kSignBit;
  const uint sign_b = bits_of(b) & kSignBit;
  precise float sum = float_from_bits(uint(normalized_bits(a) + kSubnormalShift) | sign_a) +
                      float_from_bits(uint(normalized_bits(b) + kSubnormalShift) | sign_b);
  const uint scaled = magnitude_bits(sum);
  const uint magnitude = scaled < bits_of(TWO_TO(23)) ? uint(float_from_bits(scaled))
                                                      : scaled - uint(kSubnormalShift);
  return float_from_bits(magnitude | (scaled == 0u ? sign_a & sign_b : bits_of(sum) & kSignBit));
}

// `magnitude`, unless a factor is not finite.
uint product_magnitude(float a, float b, uint magnitude) {
  const uint larger = max(magnitude_bits(a), magnitude_bits(b));
  const uint smaller = min(magnitude_bits(a), magnitude_bits(b));
  return larger < kInfinityBits ? magnitude : larger > kInfinityBits || smaller == 0u ? 0x7fc00000u
                                                                                      : larger;
}

float software_times(float a, float b) {
  const FloatParts x = parts_of(a);
  const FloatParts y = parts_of(b);
  const uint high = sticky_high_word(uint64_t(x.mantissa << 8) * uint64_t(y.mantissa << 7));
  const uint carry = high >> 30;
  const uint magnitude =
      rounded_magnitude(high << (1u - carry), x.exponent + y.exponent - 127 + int(carry));
  return float_from_bits(product_magnitude(a, b, magnitude) | (bits_of(a) ^ bits_of(b)) & kSignBit);
}

float software_fused(float a, float b, float c) {
  const FloatParts x = parts_of(a);
  const FloatParts y = parts_of(b);
  const FloatParts z = parts_of(c);
  const uint product_sign = (bits_of(a) ^ bits_of(b)) & kSignBit;
  const uint addend_sign = bits_of(c) & kSignBit;

  // Bit 60 of each stands for 1.
  const uint64_t product = uint64_t(x.mantissa << 7) * uint64_t(y.mantissa << 7);
  const uint64_t addend = uint64_t(z.mantissa) << 37;
  const int product_exponent = x.exponent + y.exponent - 127;
  const bool product_leads = product_exponent >= z.exponent;
  const uint64_t trailing = product_leads ? addend : product;
  const int shift = min(abs(product_exponent - z.exponent), 63);
  uint64_t aligned = trailing >> shift;
  aligned |= uint64_t(aligned << shift != trailing);

  const int64_t sum = int64_t(product_leads ? product : addend) +
                      (product_sign == addend_sign ? int64_t(aligned) : -int64_t(aligned));
  const uint sign = (product_leads ? product_sign : addend_sign) ^ (sum < 0 ? kSignBit : 0u);
  const uint64_t size = uint64_t(abs(sum));
  const int top = top_bit(size);
  uint bits = sign | rounded_magnitude(sticky_high_word(size << (62 - top)),
                                       max(product_exponent, z.exponent) + top - 60);
  bits = sum == 0 ? product_sign & addend_sign : bits;

  // Stands for the product: it is zero if both factors are finite.
  precise float unbounded = float_from_bits(product_magnitude(a, b, 0u) | product_sign) + c;
  return float_from_bits(is_finite(unbounded) ? bits : bits_of(unbounded));
}

// A rough quotient leaves a remainder that fits a word, even though its terms wrap.
float software_divided(float a, float b) {
  const FloatParts x = parts_of(a);
  const FloatParts y = parts_of(b);
  const uint divisor = y.mantissa | kLeastNormalBits;
  const uint borrow = uint(x.mantissa < divisor);
  const uint dividend = x.mantissa << borrow;
  const float inverse = rough_inverse(float(divisor));
  precise float rough = float(dividend) * inverse * TWO_TO(25);
  int quotient = int(rough);
  precise float missing = float(int((dividend << 25) - uint(quotient) * divisor)) * inverse + 0.5;
  quotient += int(floor(missing));
  const int remainder = int((dividend << 25) - uint(quotient) * divisor);
  uint magnitude = rounded_magnitude(uint(quotient + (remainder >> 31)) << 5 | uint(remainder != 0),
                                     x.exponent - y.exponent + 127 - int(borrow));

  const uint top = magnitude_bits(a);
  const uint bottom = magnitude_bits(b);
  const bool vanishes = top == 0u || bottom == kInfinityBits;
  const bool overflows = bottom == 0u || top == kInfinityBits;
  magnitude = vanishes ? 0u : overflows ? kInfinityBits : magnitude;
  magnitude = max(top, bottom) > kInfinityBits || vanishes && overflows ? 0x7fc00000u : magnitude;
  return float_from_bits(magnitude | (bits_of(a) ^ bits_of(b)) & kSignBit);
}

// A root is never subnormal, and never halfway between two floats.
float software_root(float a) {
  const FloatParts x = parts_of(a);
  const uint square = (x.mantissa | kLeastNormalBits) << (~x.exponent & 1);  // times 2^23
  precise float scaled = float(square) * TWO_TO(23);
  const float inverse = rough_inverse_root(scaled);
  precise float rough = scaled * inverse;
  uint whole = uint(rough);
  precise float missing = float(int((square << 23) - whole * whole)) * inverse * 0.5;
  whole += uint(int(floor(missing)));
  whole += uint(int((square << 23) - whole * whole) > int(whole));
  const uint bits = (uint((x.exponent + 125) >> 1) << 23) + whole;
  const bool is_own_root = x.mantissa == 0u || bits_of(a) == kInfinityBits;
  return float_from_bits(is_own_root ? bits_of(a) : bits_of(a) > kInfinityBits ? 0x7fc00000u : bits);
}

// Of the low 16 bits.
float software_f16_to_f32(uint half_bits) {
  const uint rest = half_bits & 0x7fffu;
  precise float subnormal = float(rest) * TWO_TO(-24);
  const uint magnitude =
      rest < 0x400u ? bits_of(subnormal) : (rest << 13) + ((rest < 0x7c00u ? 112u : 224u) << 23);
  return float_from_bits(magnitude | (half_bits & 0x8000u) << 16);
}

#endif
