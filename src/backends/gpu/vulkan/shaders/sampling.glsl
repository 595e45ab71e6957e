// The functions of numerics/sampling.h.
#ifndef SAMPLING_GLSL
#define SAMPLING_GLSL

#include "numerics.glsl"

uint64_t mix64(uint64_t x) {
  x = (x ^ x >> 30) * 0xbf58476d1ce4e5b9ul;
  x = (x ^ x >> 27) * 0x94d049bb133111ebul;
  return x ^ x >> 31;
}

uint64_t logit_hash(int id, float logit) { return mix64(packUint2x32(uvec2(bits_of(logit), id))); }

uint64_t rank_key(int id, float logit) { return packUint2x32(uvec2(~id, rank_of(logit))); }
int ranked_id(uint64_t key) { return ~int(key); }
float ranked_logit(uint64_t key) {
  const uint rank = uint(key >> 32);
  return float_from_bits(rank >= kSignBit ? rank ^ kSignBit : ~rank);
}

// A probability is 0 or at least 2^-65, so nothing is subnormal.
uint64_t probability_mass(float logit, float top_logit) {
  const float scaled = times_normal(relative_probability(logit, top_logit), TWO_TO(16));
  const float high = plus_normal(scaled, kRounder);
  const float rest = minus_normal(scaled, minus_normal(high, kRounder));
  return uint64_t(int64_t(rounded_integer(high)) * 65536 +
                  round_to_even(times_normal(rest, TWO_TO(16))));
}

// ln(mass * 2^-32), for a mass that is not 0.
float log_of_mass(uint64_t mass) { return natural_log(times_normal(to_float(mass), TWO_TO(-32))); }

// For a share from 0 to 1, and a mass under 2^52. The definition rounds the product to a double
// before it drops the fraction, which shows only where that carries into the whole part.
uint64_t share_of_mass(uint64_t mass, float share) {
  const FloatParts parts = parts_of(share);
  const uint64_t low = (mass & 0x7fffffu) * parts.mantissa;
  uint64_t high = (mass >> 23) * parts.mantissa + (low >> 23);
  const int half_last_place = top_bit(high | 1u) + 23 - 53;
  if (half_last_place >= 0) high += ((uint(low) & 0x7fffffu) + (1u << half_last_place)) >> 23;
  return high >> min(127 - parts.exponent, 63);
}

float gumbel_noise(uint64_t key, int id) {
  const uint random_bits = uint(mix64(key ^ mix64(uint64_t(id + 1))) >> 41);
  float x = times_normal(plus_normal(to_float(random_bits), 0.5), TWO_TO(-23));
  [[dont_unroll]] for (int i = 0; i < 2; ++i) x = negated(natural_log(x));
  return x;
}

#endif
