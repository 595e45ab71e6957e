// What happens to a head between its projection and attention: norm, rotation and quantization.
//
// A head is in kHeadLanes neighbouring invocations, each of which holds every kHeadLanes-th
// element, in fours. The codes of one four make a word, which gives a query or key its slots.
#ifndef HEAD_CODES_GLSL
#define HEAD_CODES_GLSL

#include "kv_tiles.glsl"

const int kHeadLanes = kSize == 96 ? 8 : kSize > 128 ? 32 : 16;
const int kFours = kSize / kHeadLanes / 4;
const int kHeadsAtOnce = kThreads / kHeadLanes;
const int kPlaneVectors = kSize / kVectorBytes;

// The low bytes, the high bytes, and a vector that spreads heads over the banks.
shared uvec4 head_codes[kHeadsAtOnce][2 * kPlaneVectors + 1];
shared float head_scales[kHeadsAtOnce];

vec4 head[kFours];

layout(buffer_reference, scalar, buffer_reference_align = 1) buffer CodeBytes { uint8_t at[]; };

int own_head() { return own_index() / kHeadLanes; }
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

// Sets `head` to a job's head, normalized and rotated, and writes those out if it is `real`.
// Neighbours may have other jobs. Each element's partner is read again, which needs no barrier.
void read_head(int job, int row, int head_index, int source, bool real) {
  const int index = row * args.jobs[job].heads + head_index;
  ReadFloats x = ReadFloats(row_at(args.jobs[job].x, index, args.size));
  const Address gain = args.jobs[job].gain;
  const int pairs = args.jobs[job].pairs;
  const bool adjacent = args.jobs[job].adjacent != 0;
  ReadFloat2s rotations = ReadFloat2s(row_at(args.jobs[job].rotations, source, 2 * pairs));
  const bool any_gain = (args.jobs[kKeyJob].gain | args.jobs[kQueryJob].gain) != 0;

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

  if (any_gain) {
    const vec4 factor = vec4(rms_factor(head_squares(1.0), args.size, args.jobs[job].epsilon));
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
    const bvec4 second = is_second[four];
    const vec4 added = times(mix(partners[four], head[four], second),
                             mix(negated(sines[four]), cosines[four], second));
    const vec4 rotated = fused(mix(head[four], partners[four], second),
                               mix(cosines[four], sines[four], second), added);
    const ivec4 elements = own_element(four, 0) + ivec4(0, 1, 2, 3) * kHeadLanes;
    head[four] = mix(head[four], rotated, lessThan(elements, ivec4(2 * pairs)));
  }
  const Address rotated = args.jobs[job].rotated;
  if (real && rotated != 0) write_head(row_at(rotated, index, args.size));
}

// From `head` into the invocation's own place in head_codes and head_scales.
void quantize_head(int job) {
  const bool narrow = job != kQueryJob && (job == kKeyJob ? kKeyPlanes : kValuePlanes) == 1;
  const bool by_norm = job != kValueJob && !narrow;
  uint largest = 0u;
  [[unroll]] for (int i = 0; i < 4 * kFours; ++i)
    largest = max(largest, magnitude_bits(head[i / 4][i % 4]));
  largest = largest_across(largest, kHeadLanes);
  const bool usable = is_quantizable(largest);
  const float prescale = by_norm && usable ? head_prescale(largest) : 1.0;
  const float squares = head_squares(prescale);
  const Quantizer of_norm = head_quantizer(largest, by_norm && usable ? squares : 4.0);
  const Quantizer of_largest = quantizer_for(largest, narrow ? kInt8Bound : kInt16Bound);
  const Quantizer quantizer = by_norm && usable ? of_norm : of_largest;

  [[unroll]] for (int four = 0; four < kFours; ++four) {
    const vec4 x = times_normal(head[four], vec4(prescale));
    const ivec4 codes = ivec4(code_by(quantizer, x.x), code_by(quantizer, x.y),
                              code_by(quantizer, x.z), code_by(quantizer, x.w));
    const uvec2 planes = split_codes(uvec4(codes + kLowByteBias));
    const int word = four * kHeadLanes + own_head_lane();
    head_codes[own_head()][word >> 2][word & 3] = planes.x;
    head_codes[own_head()][kPlaneVectors + (word >> 2)][word & 3] = planes.y;
  }
  if (own_head_lane() == 0) {
    head_scales[own_head()] =
        job == kQueryJob ? times(quantizer.scale, args.base_two_scale) : quantizer.scale;
  }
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
      const int at = key_chunk_at(word >> 3, plane) + slot * kChunkSlots + 4 * (word & 7);
      Words(tile).at[at >> 2] = code_word(place, plane, word);
    }
    [[unroll]] for (int plane = 0; plane < kValuePlanes; ++plane) {
      const uint bytes = code_word(place + 1, plane, word);
      const int at = value_chunk_at(slot / kChunkSlots, plane) + (slot & kChunkSlots - 1);
      [[unroll]] for (int which = 0; which < 4; ++which) {
        const int element = element_of(word / kHeadLanes, word & kHeadLanes - 1, which);
        CodeBytes(tile).at[at + element * kChunkSlots] = uint8_t(bytes >> 8 * which);
      }
    }
  }
}

#endif
