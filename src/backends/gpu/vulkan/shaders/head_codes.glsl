// What happens to a head between its projection and attention: norm, rotation and quantization.
//
// A head is in kHeadLanes neighbouring invocations, each of which holds every kHeadLanes-th
// element, in fours. The codes of one four make a word, which gives a query or key its slots.
#ifndef HEAD_CODES_GLSL
#define HEAD_CODES_GLSL

#include "kv_tiles.glsl"

layout(constant_id = 3) const int kHeadKind = kAnyHeads;
layout(constant_id = 4) const bool kNormalizes = true;

const int kHeadLanes = kSize == 96 ? 8 : kSize == 64 ? 16 : 32;
const int kFours = kSize / kHeadLanes / 4;
const int kHeadsAtOnce = kThreads / kHeadLanes;
const int kPlaneVectors = kSize / kVectorBytes;

// For a tile's queries, a key and a value.
const int kMostQueries = kSize > 128 ? 4 : 8;
const int kHeadPlaces = kHeadsAtOnce < kMostQueries + 2 ? kMostQueries + 2 : kHeadsAtOnce;

// The low bytes, the high bytes, and a vector that spreads heads over the banks.
shared uvec4 head_codes[kHeadPlaces][2 * kPlaneVectors + 1];
shared float head_scales[kHeadPlaces + 3 & -4];

vec4 head[kFours];

layout(buffer_reference, scalar, buffer_reference_align = 1) buffer CodeBytes { uint8_t at[]; };

int own_head() { return over(own_index(), kHeadLanes); }
int own_head_lane() { return own_index() & kHeadLanes - 1; }
int element_of(int four, int lane, int which) { return (4 * four + which) * kHeadLanes + lane; }
int own_element(int four, int which) { return element_of(four, own_head_lane(), which); }

// sum_of_squares.
float head_squares(float factor) {
  const int kOwnLanes = kSquareLanes / kHeadLanes / 4;
  vec4 sums[4] = {vec4(0), vec4(0), vec4(0), vec4(0)};
  [[unroll]] for (int four = 0; four < kFours; ++four) {
    const vec4 x = times(head[four], vec4(factor));
    sums[four % kOwnLanes] = four < kOwnLanes ? times(x, x) : fused(x, x, sums[four % kOwnLanes]);
  }
  if (kFours == 3) sums[0] = plus(sums[0], sums[2]);
  if (kFours > 1) sums[0] = plus(sums[0], sums[1]);
  return sum_in_halves(plus(plus(sums[0].x, sums[0].z), plus(sums[0].y, sums[0].w)), kHeadLanes);
}

void write_head(Address to) {
  [[unroll]] for (int i = 0; i < 4 * kFours; ++i) {
    const int element = own_element(i / 4, i % 4);
    if (element < args.size) Floats(to).at[element] = head[i / 4][i % 4];
  }
}

float norm_factor(int job) {
  return rms_factor(head_squares(1.0), args.size, args.jobs[job].epsilon);
}

// rotated_first, or for those that are `second`, rotated_second.
vec4 rotated_four(vec4 own, vec4 partners, vec4 cosines, vec4 sines, bvec4 second) {
  return fused(mix(own, partners, second), mix(cosines, sines, second),
               times(mix(partners, own, second), mix(negated(sines), cosines, second)));
}

// Each element's partner is read again, which needs no barrier.
void read_any_head(int job, int index, int source, bool real) {
  ReadFloats x = ReadFloats(row_at(args.jobs[job].x, index, args.size));
  const Address gain = kNormalizes ? args.jobs[job].gain : Address(0);
  const int pairs = args.jobs[job].pairs;
  const bool adjacent = args.jobs[job].adjacent != 0;
  ReadFloat2s rotations = ReadFloat2s(row_at(args.jobs[job].rotations, source, 2 * pairs));

  vec4 partners[kFours];
  vec4 gains[kFours];
  vec4 partner_gains[kFours];
  vec4 cosines[kFours];
  vec4 sines[kFours];
  bvec4 is_second[kFours];
  [[unroll]] for (int i = 0; i < 4 * kFours; ++i) {
    const int four = i / 4;
    const int element = own_element(four, i % 4);
    const bool inside = element < args.size;
    const bool rotates = element < 2 * pairs;
    const bool second = adjacent ? (element & 1) != 0 : element >= pairs;
    const int partner = adjacent ? element ^ 1 : second ? element - pairs : element + pairs;
    const vec2 rotation =
        rotates ? rotations.at[adjacent ? element >> 1 : min(element, partner)] : vec2(0);
    head[four][i % 4] = inside ? x.at[element] : 0.0;
    partners[four][i % 4] = rotates ? x.at[partner] : 0.0;
    gains[four][i % 4] = gain != 0 && inside ? ReadFloats(gain).at[element] : 0.0;
    partner_gains[four][i % 4] = gain != 0 && rotates ? ReadFloats(gain).at[partner] : 0.0;
    cosines[four][i % 4] = rotation.x;
    sines[four][i % 4] = rotation.y;
    is_second[four][i % 4] = second;
  }

  if (kNormalizes) {
    const vec4 factor = vec4(norm_factor(job));
    if (gain != 0) {
      [[unroll]] for (int four = 0; four < kFours; ++four) {
        head[four] = times(times(head[four], factor), gains[four]);
        partners[four] = times(times(partners[four], factor), partner_gains[four]);
      }
    }
    const Address normalized = args.jobs[job].normalized;
    if (real && normalized != 0) write_head(row_at(normalized, index, args.size));
  }

  [[unroll]] for (int four = 0; four < kFours; ++four) {
    const ivec4 elements = own_element(four, 0) + ivec4(0, kHeadLanes, 2 * kHeadLanes, 3 * kHeadLanes);
    const vec4 rotated =
        rotated_four(head[four], partners[four], cosines[four], sines[four], is_second[four]);
    head[four] = mix(head[four], rotated, lessThan(elements, ivec4(2 * pairs)));
  }
  const Address rotated = args.jobs[job].rotated;
  if (real && rotated != 0) write_head(row_at(rotated, index, args.size));
}

// Most models' heads, in far fewer instructions. A partner is in this lane or the next.
void read_whole_head(int job, int index, int source) {
  const int kOwn = 4 * kFours;
  const bool kAdjacent = kHeadKind == kWholeAdjacent;
  const uint lane = own_head_lane();
  const Address own = row_at(args.jobs[job].x, index, kSize) + 4u * lane;
  const Address gain = args.jobs[job].gain;
  ReadFloats own_gains = ReadFloats(gain != 0 ? gain + 4u * lane : own);
  ReadFloat2s rotations = ReadFloat2s(row_at(args.jobs[job].rotations, source, kSize) +
                                      8u * (kAdjacent ? lane >> 1 : lane));
  vec4 gains[kFours];
  vec4 cosines[kFours];
  vec4 sines[kFours];
  [[unroll]] for (int i = 0; i < kOwn; ++i) {
    head[i / 4][i % 4] = ReadFloats(own).at[i * kHeadLanes];
    if (kNormalizes) gains[i / 4][i % 4] = own_gains.at[i * kHeadLanes];
    const vec2 rotation = rotations.at[kAdjacent ? i * kHeadLanes / 2 : i % (kOwn / 2) * kHeadLanes];
    cosines[i / 4][i % 4] = rotation.x;
    sines[i / 4][i % 4] = rotation.y;
  }
  if (kNormalizes) {
    const vec4 factor = vec4(norm_factor(job));
    [[unroll]] for (int four = 0; four < kFours; ++four)
      head[four] = mix(head[four], times(times(head[four], factor), gains[four]), bvec4(gain != 0));
  }
  vec4 partners[kFours];
  [[unroll]] for (int i = 0; i < kOwn; ++i) {
    const int other = (i + kOwn / 2) % kOwn;
    partners[i / 4][i % 4] =
        kAdjacent ? subgroupShuffleXor(head[i / 4][i % 4], 1) : head[other / 4][other % 4];
  }
  if (job == kValueJob) return;
  [[unroll]] for (int four = 0; four < kFours; ++four) {
    const bvec4 second = kAdjacent ? bvec4((lane & 1u) != 0u)
                                   : greaterThanEqual(4 * four + ivec4(0, 1, 2, 3), ivec4(kOwn / 2));
    head[four] = rotated_four(head[four], partners[four], cosines[four], sines[four], second);
  }
}

// Sets `head` to a job's head, normalized and rotated, and writes those out if it is `real`.
// Neighbours may have other jobs.
void read_head(int job, int row, int head_index, int source, bool real) {
  const int index = row * args.jobs[job].heads + head_index;
  if (kHeadKind == kAnyHeads) {
    read_any_head(job, index, source, real);
  } else {
    read_whole_head(job, index, source);
  }
}

// From `head` into a place in head_codes and head_scales. It is quantize_by_norm or
// quantize_by_largest, with one division for either.
void quantize_head(int job, int place, bool real) {
  const bool narrow = job != kQueryJob && (job == kKeyJob ? kKeyPlanes : kValuePlanes) == 1;
  uint largest = 0u;
  [[unroll]] for (int i = 0; i < 4 * kFours; ++i)
    largest = max(largest, magnitude_bits(head[i / 4][i % 4]));
  largest = largest_across(largest, kHeadLanes);
  const bool usable = is_quantizable(largest);
  const bool by_norm = usable && job != kValueJob && !narrow;
  const float prescale = by_norm ? head_prescale(largest) : 1.0;
  const float undo_prescale = by_norm ? float_from_bits(((largest >> 23) - 1u) << 23) : 1.0;
  const float norm = root(head_squares(prescale));
  const float size = by_norm ? norm : usable ? float_from_bits(largest) : 1.0;
  const float bound = by_norm ? kHeadNorm : narrow ? kInt8Bound : kInt16Bound;
  const float unit = by_norm ? 1 / kHeadNorm : narrow ? 1 / kInt8Bound : 1 / kInt16Bound;
  const float scale =
      usable ? times_normal(times_normal(size, unit), undo_prescale) : unquantizable_scale(largest);
  const vec4 multiplier = vec4(divided(bound, size));
  if (!real) return;

  // What is subnormal here has the code 0.
  [[unroll]] for (int four = 0; four < kFours; ++four) {
    const vec4 x = times_normal(times_normal(head[four], vec4(prescale)), multiplier);
    const uvec2 planes = split_codes(bits_of(plus_normal(x, vec4(kRounder + kLowByteBias))));
    const int word = four * kHeadLanes + own_head_lane();
    head_codes[place][word >> 2][word & 3] = usable ? planes.x : 0u;
    head_codes[place][kPlaneVectors + (word >> 2)][word & 3] = usable ? planes.y : 0u;
  }
  if (own_head_lane() == 0)
    head_scales[place] = job == kQueryJob ? times(scale, args.base_two_scale) : scale;
}

uint code_word(int place, int plane, int word) {
  return head_codes[place][plane * kPlaneVectors + (word >> 2)][word & 3];
}

// Here and below, a key is at `place` and its value at the next. This is stored_scales: 0 asks for
// the key's, and 1 for the value's.
float stored_scale(int place, int which) {
  return is_finite(head_scales[place]) ? head_scales[place + which]
         : which == 0                  ? 0.0
                                       : quiet_nan();
}

// By `count` invocations, of which this is the `index`-th.
void store_key_and_value(Address tile, int key, int place, int index, int count) {
  const int slot = slot_of_key(key);
  if (index < 2) Floats(tile).at[index * kTileKeys + slot] = stored_scale(place, index);
  [[dont_unroll]] for (int word = index; word < kSize / 4; word += count) {
    [[unroll]] for (int plane = 0; plane < kKeyPlanes; ++plane) {
      const int at = key_slab_at(word >> 2, plane) + slot * kVectorBytes + 4 * (word & 3);
      Words(tile).at[at >> 2] = code_word(place, plane, word);
    }
    [[unroll]] for (int plane = 0; plane < kValuePlanes; ++plane) {
      const uint bytes = code_word(place + 1, plane, word);
      const int element = element_of(over(word, kHeadLanes), word & kHeadLanes - 1, 0);
      CodeBytes first = CodeBytes(
          tile + uint(value_slab_at(slot >> 4, plane) + element * kVectorBytes + (slot & 15)));
      [[unroll]] for (int which = 0; which < 4; ++which)
        first.at[which * kHeadLanes * kVectorBytes] = uint8_t(bytes >> 8 * which);
    }
  }
}

#endif
