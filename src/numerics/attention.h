#pragma once

// The scalar steps of integer attention. docs/numerics.md shows how they fit together.

#include "numerics/functions.h"
#include "numerics/quantize.h"

namespace isobit {

// Keys are taken in tiles, and tiles in spans, by absolute position.
inline constexpr int kTileKeys = 128;
inline constexpr int kSpanKeys = 1024;
// A tile's float sums put key j in lane j mod 8.
inline constexpr int kKeyLanes = 8;
inline constexpr int kMaxHeadSize = 512;

ISOBIT_INLINE int first_visible_key(int position, int window) {
  return window > 0 && position >= window ? position + 1 - window : 0;
}

// Whether a cache holds 8-bit codes instead of 16-bit ones.
struct KvNarrow {
  bool keys;
  bool values;
};

struct KvScales {
  float key;
  float value;
};

// A key that is not finite shows in its value's scale, so that one test a tile finds both.
ISOBIT_INLINE KvScales stored_scales(float key_scale, float value_scale) {
  return is_finite(key_scale) ? KvScales{key_scale, value_scale} : KvScales{0.0f, quiet_nan()};
}

ISOBIT_INLINE float quantize_key(const float* x, int count, bool narrow, int16_t* codes) {
  return narrow ? quantize_by_largest(x, count, kInt8Bound, codes)
                : quantize_by_norm(x, count, codes);
}

ISOBIT_INLINE float quantize_value(const float* x, int count, bool narrow, int16_t* codes) {
  return quantize_by_largest(x, count, narrow ? kInt8Bound : kInt16Bound, codes);
}

ISOBIT_INLINE float query_scale(float code_scale, float softmax_scale) {
  return code_scale * (softmax_scale * kLog2E);
}

ISOBIT_INLINE float sum_key_lanes(const float* lanes) {
  return ((lanes[0] + lanes[1]) + (lanes[2] + lanes[3])) +
         ((lanes[4] + lanes[5]) + (lanes[6] + lanes[7]));
}

// The whole number that a tile's base-2 scores are taken relative to. NaN if they are too large for
// a softmax in f32 to mean anything.
ISOBIT_INLINE float tile_exponent(float top_score, float query_scale) {
  const float top = top_score * query_scale;
  return magnitude_bits(top) < bits_of(0x1p24f) ? ceiling(top) : quiet_nan();
}

// What a tile, or a run of tiles, adds to a row: den * 2^exponent and num * unit * 2^exponent.
struct Partial {
  float exponent;
  float den;
  float unit;
};

ISOBIT_INLINE Partial empty_partial() { return {-0x1p25f, 0.0f, 1.0f}; }

// What a head's spans are folded into. A sink is a score that counts in the softmax but has no
// value.
ISOBIT_INLINE Partial starting_partial(const float* sinks, int head) {
  if (sinks == nullptr) return empty_partial();
  const float score = sinks[head] * kLog2E;
  return {ceiling(score), power_of_two(score - ceiling(score)), 1.0f};
}

struct TileResult {
  Partial partial;
  float inverse_unit;  // turns a key's weight into its code
};

// The unit keeps each weight's code within int16 and their sum under 2^16, so num fits in int32.
ISOBIT_INLINE TileResult tile_result(float exponent, float den, float heaviest, float weight_sum) {
  if (!is_finite(exponent) || !is_finite(weight_sum)) return {{0.0f, quiet_nan(), 0.0f}, 0.0f};
  if (heaviest < 0x1p-100f) return {{exponent, den, 0.0f}, 0.0f};
  const float unit = at_least(heaviest * (1.0f / kInt16Bound), weight_sum * (1.0f / 65000.0f));
  return {{exponent, den, unit}, 1.0f / unit};
}

// The code is in the low 16 bits of the result.
template <class Real>
ISOBIT_INLINE Real weight_code_with_rounder(Real weight, Real inverse_unit) {
  return fused(weight, inverse_unit, Real(kRounder));
}

struct FoldFactors {
  float running;
  float added;
};

// Folds `added` into `running`. The caller then applies fold_numerator to each element.
ISOBIT_INLINE FoldFactors fold(Partial& running, const Partial& added) {
  const float exponent = at_least(running.exponent, added.exponent);
  const float keep = whole_power_of_two(running.exponent - exponent);
  const float take = whole_power_of_two(added.exponent - exponent);
  running.exponent = exponent;
  running.den = fused(added.den, take, running.den * keep);
  return {keep, added.unit * take};
}

// One query, while its tiles are folded.
struct QueryState {
  int begin;  // the keys it sees
  int end;
  float scale;
  Partial span;
  FoldFactors factors;  // of the current tile
};

ISOBIT_INLINE float fold_numerator(float running, float added, FoldFactors factors) {
  return fused(added, factors.added, running * factors.running);
}

// Adding +0 hides the sign of a zero, the one trace that folding an empty tile can leave.
ISOBIT_INLINE float attention_output(float num, float inverse_den) {
  return fused(num, inverse_den, 0.0f);
}

}  // namespace isobit
