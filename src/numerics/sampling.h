#pragma once

// The scalar steps of the sampler, and the hash of a row of logits.

#include "numerics/functions.h"

namespace isobit {

// SplitMix64's finalizer.
ISOBIT_INLINE uint64_t mix64(uint64_t x) {
  x = (x ^ x >> 30) * 0xbf58476d1ce4e5b9;
  x = (x ^ x >> 27) * 0x94d049bb133111eb;
  return x ^ x >> 31;
}

// A row's hash is the wrapping sum of these, so it can be taken in any order.
ISOBIT_INLINE uint64_t logit_hash(uint32_t id, float logit) {
  return mix64(static_cast<uint64_t>(id) << 32 | bits_of(logit));
}

// What the bias and the penalties do to one token.
struct Adjustment {
  int32_t token;
  float bias;
  float repeat_penalty;
  float subtracted;
};

ISOBIT_INLINE float adjusted_logit(float logit, const Adjustment& adjustment) {
  const float biased = logit + adjustment.bias;
  const float penalty = adjustment.repeat_penalty;
  return (biased > 0 ? biased / penalty : biased * penalty) - adjustment.subtracted;
}

// The rest of what a draw reads.
struct DrawSettings {
  uint64_t noise_key;
  int32_t top_k;  // 1 for a greedy draw
  float top_p;
  float min_p;
  float temperature;
};

// Larger for a higher logit, then for a lower id. -0 ranks as +0.
ISOBIT_INLINE uint64_t rank_key(uint32_t id, float logit) {
  const uint32_t bits = bits_of(logit + 0.0f);
  const uint32_t ordered = (bits & 0x80000000) != 0 ? ~bits : bits | 0x80000000;
  return static_cast<uint64_t>(ordered) << 32 | ~id;
}

ISOBIT_INLINE uint32_t ranked_id(uint64_t key) { return ~static_cast<uint32_t>(key); }

ISOBIT_INLINE float ranked_logit(uint64_t key) {
  const auto ordered = static_cast<uint32_t>(key >> 32);
  return float_from_bits((ordered & 0x80000000) != 0 ? ordered & 0x7fffffff : ~ordered);
}

// A mass is 2^16 times the first plus the second. Each is an integer, to which kRounder was added.
template <class Real>
struct MassParts {
  Real high;
  Real low;
};

// Every step but the last rounding is exact.
template <class Real>
ISOBIT_INLINE MassParts<Real> mass_parts(Real logit, Real top_logit) {
  const Real scaled = power_of_two((logit - top_logit) * Real(kLog2E)) * Real(0x1p16f);
  const Real high = scaled + Real(kRounder);
  return {high, (scaled - (high - Real(kRounder))) * Real(0x1p16f) + Real(kRounder)};
}

// A token's probability relative to the best one's, times 2^32. It is rounded to an integer, so
// that sums have no order.
ISOBIT_INLINE uint64_t probability_mass(float logit, float top_logit) {
  const MassParts<float> parts = mass_parts(logit, top_logit);
  return int64_t{rounded_integer(parts.high)} * 65536 + rounded_integer(parts.low);
}

// `mass` is that of the whole row.
ISOBIT_INLINE float logprob_of(float logit, float top_logit, uint64_t mass) {
  return (logit - top_logit) - natural_log(static_cast<float>(mass) * 0x1p-32f);
}

// Top-p keeps the best tokens until their mass reaches this. Min-p keeps those with this much each.
ISOBIT_INLINE uint64_t share_of_mass(uint64_t mass, float share) {
  return static_cast<uint64_t>(static_cast<double>(mass) * share);
}

ISOBIT_INLINE uint64_t noise_key(uint64_t seed, uint32_t choice, uint32_t position) {
  constexpr uint64_t kGolden = 0x9e3779b97f4a7c15;
  return mix64(mix64(seed + kGolden) + (static_cast<uint64_t>(choice) << 32 | position) * kGolden);
}

inline constexpr float kLargestNoise = 16.64f;

ISOBIT_INLINE float gumbel_from_bits(uint32_t random_23_bits) {
  // With 24 bits the uniform could round to 1.
  const float uniform = (static_cast<float>(random_23_bits) + 0.5f) * 0x1p-23f;
  return -natural_log(-natural_log(uniform));
}

ISOBIT_INLINE float gumbel_noise(uint64_t key, uint32_t id) {
  return gumbel_from_bits(static_cast<uint32_t>(mix64(key ^ mix64(id + 1ull)) >> 41));
}

ISOBIT_INLINE float tempered(float logit, float top_logit, float temperature) {
  return (logit - top_logit) / temperature;
}

}  // namespace isobit
