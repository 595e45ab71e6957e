// The matmul for decoding, by packed dot products. An invocation multiplies whole pairs of groups
// of two rows, so no integer sum crosses invocations. kShares neighbours take a slice's pairs in
// turn, and pass its float sums along.
#version 460
#extension GL_GOOGLE_include_directive : require
#include "prelude.glsl"

layout(local_size_x_id = 16) in;
layout(constant_id = 24) const int kShares = 4;  // at most 4, which every subgroup holds
layout(constant_id = 25) const bool kDoubles = false;  // two pairs, or two tokens, at once

#include "few_columns.glsl"

struct RawPair {
  PairFields fields;
  PairCodes quarters[4];
};

struct WeightPair {
  uvec4 codes[2][4];
  GroupFactors factors[2];
};

struct TokenPair {
  uvec4 codes[2][4];  // high bytes and then low ones, if it is wide
  vec2 scales;
  vec2 scaled_sums;
};

WeightPair unpack_pair(RawPair raw, uint pair) {
  WeightPair w;
  [[unroll]] for (int which = 0; which < 2; ++which) {
    w.factors[which] = unpack_factors(raw.fields, which);
    [[unroll]] for (int t = 0; t < 4; ++t) {
      w.codes[which][t] =
          unpack_codes(raw.fields, raw.quarters[t], pair % 2, which, t, args.tables);
    }
  }
  return w;
}

TokenPair load_token(int column, int pair) {
  const Address step = activation_step(args.x, column, pair >> 1);
  const Address codes = step + uint((pair & 1) * 512 + (column & 7) * 64);
  const Address floats = step + uint((pair & 1) * 64 + (column & 6) * 8 + (column & 1) * 4);
  TokenPair x;
  [[unroll]] for (int i = 0; i < (kWide ? 8 : 4); ++i)
    x.codes[i / 4][i % 4] = ReadWord4s(codes).at[i];
  [[unroll]] for (int which = 0; which < 2; ++which) {
    x.scales[which] = ReadFloats(floats).at[kActivationScalesAt / 4 + 2 * which];
    if (kHasOffset && !kHasHalfOffsets)
      x.scaled_sums[which] = ReadFloats(floats).at[kActivationSumsAt / 4 + 2 * which];
  }
  return x;
}

// The two rows' sums over one group, and then those of their halves' offsets.
ivec4 group_sums(WeightPair w, uvec4 x[4], int which) {
  ivec4 halves = ivec4(0);
  ivec2 inputs = ivec2(0);
  [[unroll]] for (int t = 0; t < 4; ++t) {
    [[unroll]] for (int i = 0; i < 4; ++i) {
      const uint bytes = x[t][2 * which + i / 2];
      const int own = kHasHalfScales ? i : i % 2;
      halves[own] = dot_bytes(w.codes[which][t][i], bytes, halves[own]);
      if (kHasHalfOffsets && i % 2 == 0)
        inputs[i / 2] = dot_bytes(0x01010101, bytes, inputs[i / 2]);
    }
  }
  if (!kHasHalfScales) return halves;
  const ivec4 scaled = halves * w.factors[which].half_scales;
  const ivec4 offsets = inputs.xxyy * w.factors[which].half_offsets;
  return ivec4(scaled.xy + scaled.zw, kHasHalfOffsets ? offsets.xy + offsets.zw : ivec2(0));
}

// What a pair adds to two rows' sums. The first two are [group][row].
struct Terms {
  vec4 terms;
  vec4 offsets;
  vec2 scales;
  vec2 offset_scales;
};

// Every sharer adds its terms, and all go on from the sums of the one whose turn it is.
vec2 take_turn(vec2 acc, Terms own, int turn) {
  [[unroll]] for (int i = 0; i < 4; ++i) {
    acc[i % 2] = add_term(own.terms[i], own.scales[i / 2], acc[i % 2]);
    if (kHasOffset) acc[i % 2] = fused_normal(own.offsets[i], own.offset_scales[i / 2], acc[i % 2]);
  }
  return kShares == 1 ? acc : vec2(shuffle(acc.x, turn, kShares), shuffle(acc.y, turn, kShares));
}

// Adds each sharer's pair to `acc`, which only the first of them need have. A pair that is not
// `real` repeats an earlier one, and adds zeros.
vec2 add_pairs(vec2 acc, WeightPair w, TokenPair x, bool real) {
  vec2 terms[2];
  vec2 offsets[2];
  [[unroll]] for (int which = 0; which < 2; ++which) {
    vec4 sums = to_float(group_sums(w, x.codes[0], which));
    // Each byte's sum is exact as a float, so the whole is rounded once.
    if (kWide) {
      sums = plus_normal(times_normal(sums, vec4(256)), to_float(group_sums(w, x.codes[1], which)));
    }
    if (kScaleIsExponent && !real) sums = vec4(0);
    const GroupFactors factors = w.factors[which];
    terms[which] = vec2(scale_sum(sums.x, factors.scale.x), scale_sum(sums.y, factors.scale.y));
    offsets[which] = kHasHalfOffsets ? times_normal(sums.zw, factors.offset) : factors.offset;
  }
  const vec2 scales = real ? x.scales : vec2(0);
  const vec2 offset_scales = kHasHalfOffsets ? scales : real ? x.scaled_sums : vec2(0);
  const Terms own =
      Terms(vec4(terms[0], terms[1]), vec4(offsets[0], offsets[1]), scales, offset_scales);
  // Spelled out, unless an fma may be long.
  if (kFmaIsFused && !kScaleIsExponent && kShares == 4)
    return take_turn(take_turn(take_turn(take_turn(acc, own, 0), own, 1), own, 2), own, 3);
  for (int turn = 0; turn < kShares; ++turn) acc = take_turn(acc, own, turn);
  return acc;
}

Run run;
int g;
int share;

// Here and below, `first` is the first sharer's pair.
int own_pair(int first) { return min(first + share, 2 * run.slice_end - 1); }

RawPair load_pair(int first) {
  const uint pair = own_pair(first);
  const Address at = step_address(run.data, pair / 2);
  RawPair raw;
  load_quarters(at, pair % 2, g, raw.quarters);
  raw.fields = load_fields(at, block_scales_address(run.block_scales, pair / 2), pair % 2, g);
  return raw;
}

vec2 add_token(vec2 acc, WeightPair w, int first, int token) {
  return add_pairs(acc, w, load_token(input_column(run.strip, token), own_pair(first)),
                   first + share < 2 * run.slice_end);
}

void put_sums(int token, vec2 sums) {
  const int at = sums_at(run.unit, token) + g;
  if (share == 0) unit_sums[at] = floatBitsToInt(sums.x);
  if (share == 0) unit_sums[at + 8] = floatBitsToInt(sums.y);
}

// Only the first sharer gets them.
vec2 sums_so_far(int token, bool started) {
  const int at = sums_at(run.unit, token) + g;
  return share == 0 && started ? intBitsToFloat(ivec2(unit_sums[at], unit_sums[at + 8])) : vec2(0);
}

// NVIDIA's driver unrolls no loop that has a shuffle, so the second pair is spelled out.
void multiply_one_token(int start) {
  vec2 acc = vec2(0);
  [[dont_unroll]] for (int first = start; first < 2 * run.slice_end;
                       first += kDoubles ? 2 * kShares : kShares) {
    const RawPair raw = load_pair(first);
    RawPair second;
    if (kDoubles) second = load_pair(first + kShares);
    acc = add_token(acc, unpack_pair(raw, own_pair(first)), first, 0);
    if (kDoubles)
      acc = add_token(acc, unpack_pair(second, own_pair(first + kShares)), first + kShares, 0);
  }
  put_sums(0, acc);
}

// Their sums wait in shared memory, so that the loop need not be unrolled.
void multiply_tokens(int start) {
  [[dont_unroll]] for (int first = start; first < 2 * run.slice_end; first += kShares) {
    const WeightPair w = unpack_pair(load_pair(first), own_pair(first));
    [[dont_unroll]] for (int token = 0; token < token_count; token += kDoubles ? 2 : 1) {
      const vec2 sums = add_token(sums_so_far(token, first > start), w, first, token);
      if (kDoubles)
        put_sums(token + 1, add_token(sums_so_far(token + 1, first > start), w, first, token + 1));
      put_sums(token, sums);
    }
  }
}

void main() {
  if (!find_tokens()) return;
  // Shuffles are cheaper where a compiler knows that a subgroup stays together.
  const uint index = gl_LocalInvocationIndex;
  run = find_run(int(8 * kShares == kSubgroupSize ? gl_SubgroupID : index / (8 * kShares)));
  g = int(index / kShares % 8);
  share = int(index % kShares);
  [[dont_unroll]] for (int start = run.start; start < run.end; start += args.slice_steps) {
    if (kTokens == 1) {
      multiply_one_token(2 * start);
    } else {
      multiply_tokens(2 * start);
    }
    next_slice(run);
  }
  finish();
}
