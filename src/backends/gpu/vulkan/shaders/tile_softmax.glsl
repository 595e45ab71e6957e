// The softmax of one tile, in shared memory. A query has a row there, which first holds its dot
// product with each key, and then each key's weight: the low bytes, and the high bytes.
//
// The includer declares kQueries, kQueryLanes and kMoreVectors, and may make SharedUnit smaller.
#ifndef TILE_SOFTMAX_GLSL
#define TILE_SOFTMAX_GLSL

#include "attention_sums.glsl"

#ifndef SHARED_UNIT_WORDS
#define SHARED_UNIT_WORDS 4
#define SharedUnit uvec4
#endif
const int kUnitWords = SHARED_UNIT_WORDS;

// One more spreads the rows over the banks.
const int kRowVectors = kTileKeys / 4 + 1;
const int kWeightPlaneVectors = kTileKeys / kVectorBytes;
const int kMoreVectorsAt = kQueries * kRowVectors;

shared SharedUnit room[(kMoreVectorsAt + kMoreVectors) * (4 / kUnitWords)];
shared vec4 tile_scales[2 * kTileKeys / 4];  // as a tile has them

#if SHARED_UNIT_WORDS == 4
uvec4 room_vector(int at) { return room[at]; }
void set_room_vector(int at, uvec4 x) { room[at] = x; }
#else
uvec4 room_vector(int at) { return uvec4(room[2 * at], room[2 * at + 1]); }
void set_room_vector(int at, uvec4 x) {
  room[2 * at] = x.xy;
  room[2 * at + 1] = x.zw;
}
#endif
void set_room_word(int vector, int word, uint x) {
  room[vector * (4 / kUnitWords) + int(uint(word) / kUnitWords)][word & kUnitWords - 1] = x;
}

void set_own_tile_scale(float scale) { tile_scales[own_index() >> 2][own_index() & 3] = scale; }

// A query has teams, each with an invocation for each lane of its sums, and its share of the
// tile's chunks. More than one team must fit a subgroup.
const int kTeams = kQueryLanes / kKeyLanes;
const int kOwnChunks = kTileChunks / kTeams;

int own_query() { return over(own_index(), kQueryLanes); }
int own_query_lane() { return own_index() & kQueryLanes - 1; }

float largest_of(vec4 x) {
  return at_least_normal(at_least_normal(x.x, x.y), at_least_normal(x.z, x.w));
}

// For the invocation's own query, which sees the tile's keys from `begin` to `end`. A score is zero
// or normal, and the host keeps `scale` from being subnormal or negative.
Partial weigh_keys(bool real, int begin, int end, float scale) {
  const int lane = own_index() & kKeyLanes - 1;
  const int first_chunk = over(own_query_lane(), kKeyLanes) * kOwnChunks;
  const int row = (real ? own_query() : 0) * kRowVectors;
  vec4 terms[kOwnChunks];  // scores, then weights
  vec4 value_scales[kOwnChunks];
  [[unroll]] for (int chunk = 0; chunk < kOwnChunks; ++chunk) {
    const int at = (first_chunk + chunk) * kKeyLanes + lane;
    terms[chunk] = times_normal(to_float(ivec4(room_vector(row + at))), tile_scales[at]);
    value_scales[chunk] = tile_scales[kTileKeys / 4 + at];
  }
  if (subgroupAny(begin > 0 || end < kTileKeys)) {
    const int past_begin = first_chunk * kChunkSlots + lane - begin;
    [[unroll]] for (int i = 0; i < 4 * kOwnChunks; ++i) {
      const bool seen = uint(past_begin + i * kKeyLanes) < uint(max(end - begin, 0));
      terms[i / 4][i % 4] = seen ? terms[i / 4][i % 4] : negated(infinity());
      value_scales[i / 4][i % 4] = seen ? value_scales[i / 4][i % 4] : 0.0;
    }
  }
  vec4 tops = terms[0];
  [[unroll]] for (int chunk = 1; chunk < kOwnChunks; ++chunk)
    tops = at_least_normal(terms[chunk], tops);
  const float top = times(largest_across_normal(largest_of(tops), kQueryLanes), scale);
  const bool in_range = magnitude_bits(top) < bits_of(TWO_TO(24));
  const float exponent = ceiling(top);

  vec4 powers[kOwnChunks];
  vec4 heaviest;
  [[unroll]] for (int chunk = 0; chunk < kOwnChunks; ++chunk) {
    powers[chunk] = power_of_two(fused_normal(terms[chunk], vec4(scale), vec4(negated(exponent))));
    terms[chunk] = times(powers[chunk], value_scales[chunk]);
    heaviest = chunk == 0 ? terms[chunk] : at_least_normal(terms[chunk], heaviest);
  }
  // Each team in turn carries the lanes' sums on.
  float den = 0.0;
  float weight_sum = 0.0;
  [[unroll]] for (int team = 0; team < kTeams; ++team) {
    [[unroll]] for (int i = 0; i < 4 * kOwnChunks; ++i) {
      den = plus_normal(den, powers[i / 4][i % 4]);
      weight_sum = plus(weight_sum, terms[i / 4][i % 4]);
    }
    if (kTeams == 1) break;
    const uint from = gl_SubgroupInvocationID & uint(-kQueryLanes) | uint(team * kKeyLanes + lane);
    den = subgroupShuffle(den, from);
    weight_sum = subgroupShuffle(weight_sum, from);
  }
  den = sum_in_pairs_normal(den, kKeyLanes);
  weight_sum = sum_in_pairs(weight_sum, kKeyLanes);
  const float largest = largest_across_normal(largest_of(heaviest), kQueryLanes);

  // tile_result.
  const bool is_number = in_range && is_finite(weight_sum);
  const bool has_weight = is_number && largest >= TWO_TO(-100);
  const float unit = at_least_normal(times_normal(largest, 1.0 / kInt16Bound),
                                     times_normal(weight_sum, 1.0 / 65000.0));
  const float inverse = divided(1.0, has_weight ? unit : 1.0);

  // A subnormal weight has the code 0. The lanes have all read the row, since they have met.
  if (real) {
    [[unroll]] for (int chunk = 0; chunk < kOwnChunks; ++chunk) {
      const uvec2 planes = split_codes(bits_of(fused_normal(
          terms[chunk], vec4(has_weight ? inverse : 0.0), vec4(kRounder + kLowByteBias))));
      set_room_word(row + 2 * (first_chunk + chunk), lane, planes.x);
      set_room_word(row + kWeightPlaneVectors + 2 * (first_chunk + chunk), lane, planes.y);
    }
  }
  if (begin >= kTileKeys || end <= 0) return Partial(empty_partial().exponent, 0.0, 0.0);
  return is_number ? Partial(exponent, den, has_weight ? unit : 0.0)
                   : Partial(0.0, quiet_nan(), 0.0);
}

#endif
