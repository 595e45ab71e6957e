// From a packed matrix's bytes to the codes and factors of its groups: see plan/layouts.h. The unit
// is a pair of groups, which is half a step, of rows g and g + 8 of a tile. Loading is apart from
// unpacking, so that a shader can have many loads on their way.

#ifndef WEIGHTS_GLSL
#define WEIGHTS_GLSL

#include "exact.glsl"
#include "memory.glsl"

// A format's traits, in the order of weight_constants().
layout(constant_id = 0) const int kBits = 8;
layout(constant_id = 1) const int kShift = 0;  // codes are unpacked times 2^kShift
layout(constant_id = 2) const bool kHasLevels = false;
layout(constant_id = 3) const bool kHasOffset = false;
layout(constant_id = 4) const bool kScaleIsExponent = false;
layout(constant_id = 5) const int kSubScaleWeights = 0;  // 32, 16, or 0 for no sub-scales
layout(constant_id = 6) const uint kUnitBits = 0;        // of the format's unit over 2^kShift
layout(constant_id = 7) const int kStepBytes = 0;
layout(constant_id = 8) const int kFieldsAt = 0;  // or else where the records' bytes start
layout(constant_id = 9) const int kFieldBytes = 2;
layout(constant_id = 10) const int kFieldGroups = 1;
layout(constant_id = 11) const int kEntryWeights = 0;  // 0 without a codebook
layout(constant_id = 12) const int kIndexHighBits = 0;
layout(constant_id = 13) const int kSubScaleBits = 0;
layout(constant_id = 14) const int kSharedSigns = 0;
layout(constant_id = 15) const int kRidingBits = 0;

const bool kHasCodebook = kEntryWeights != 0;
const bool kHasBlockScales = kSubScaleWeights != 0;
const bool kHasHalfScales = kSubScaleWeights == 16;
const bool kHasHalfOffsets = kHasHalfScales && kHasOffset;

// What the four quarters of a pair share.
struct PairFields {
  uvec2 block_scales;  // two scales, two offsets
  uvec2 first;         // scales or sub-scales
  uvec2 second;        // offsets, without block scales
  uvec4 record_words[3];
  uint record_bytes[3];
};

// Quarter t of a pair: weights 4t to 4t + 3 of each half of each group.
struct PairCodes {
  uvec4 high;
  uvec4 low;
};

// Vectors are for rows g and g + 8, and then the same of the second half.
struct GroupFactors {
  vec2 scale;
  vec2 offset;
  ivec4 half_scales;
  ivec4 half_offsets;
};

#include "weight_planes.glsl"
#include "weight_records.glsl"

// `step` counts from the start of the matrix: tile * steps + the step in the tile.
Address step_address(Address data, uint step) { return data + uint64_t(step) * uint(kStepBytes); }

Address block_scales_address(Address block_scales, uint step) {
  return block_scales + uint64_t(step / 2) * 64;
}

PairFields load_fields(Address step, Address block_scales, uint pair, uint g) {
  PairFields fields;
  if (kHasBlockScales) fields.block_scales = ReadWord2s(block_scales).at[g];
  if (kHasCodebook) {
    load_records(step, pair, g, fields);
  } else {
    load_plane_fields(step, pair, g, fields);
  }
  return fields;
}

PairCodes load_codes(Address step, uint pair, uint g, uint t) {
  PairCodes codes;
  if (!kHasCodebook) load_planes(step, pair, 4 * g + t, 0, codes);
  return codes;
}

void load_quarters(Address step, uint pair, uint g, out PairCodes quarters[4]) {
  if (kHasCodebook) return;
  [[unroll]] for (int t = 0; t < 4; ++t) load_planes(step, pair, 4 * g, t, quarters[t]);
}

// Signed bytes of group `which` of the pair, in the order of GroupFactors::half_scales.
uvec4 unpack_codes(PairFields fields, PairCodes codes, uint pair, int which, uint t,
                   Address tables) {
  if (kHasCodebook) return unpack_records(fields, which, t, tables);
  return unpack_planes(codes, pair, which, tables);
}

GroupFactors unpack_factors(PairFields fields, int which) {
  return kHasCodebook ? record_factors(fields, which) : plane_factors(fields, which);
}

// A scale made from an f16 is a multiple of 2^-27, and an activation's scale is at least 2^-75, so
// a multiple of 2^-98. All that a matmul sums is then a multiple of 2^-125, and never subnormal.
// A scale that is an exponent gives that too if it is at least this.
const uint kLeastSafeExponent = 100;

float scale_sum(float sum, float scale) {
  return kScaleIsExponent ? times(sum, scale) : times_normal(sum, scale);
}

float add_term(float term, float activation_scale, float acc) {
  return kScaleIsExponent ? fused(term, activation_scale, acc)
                          : fused_normal(term, activation_scale, acc);
}

float add_slice(float total, float acc) {
  return kScaleIsExponent ? plus(total, acc) : plus_normal(total, acc);
}

#endif
