// The matmul for decoding, by packed dot products. An invocation multiplies whole pairs of groups
// of two rows, so no integer sum crosses invocations. kShares neighbours take a slice's pairs in
// turn, and pass its float sums along.
#version 460
#extension GL_GOOGLE_include_directive : require
#include "prelude.glsl"

layout(local_size_x_id = 16) in;
layout(constant_id = 24) const int kShares = 4;  // at most 4, which every subgroup holds
layout(constant_id = 25) const int kBatch = 1;   // pairs that an invocation loads at once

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

RawPair load_pair(FewPart part, uint first_step, uint pair, uint g) {
  const uint step = first_step + pair / 2;
  const Address at = step_address(part.data, step);
  RawPair raw;
  [[unroll]] for (int t = 0; t < 4; ++t) raw.quarters[t] = load_codes(at, pair % 2, g, t);
  raw.fields = load_fields(at, block_scales_address(part.block_scales, step), pair % 2, g);
  return raw;
}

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
  [[unroll]] for (int i = 0; i < (kWide ? 8 : 4); ++i) x.codes[i / 4][i % 4] = ReadWord4s(codes).at[i];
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
      if (kHasHalfOffsets && i % 2 == 0) inputs[i / 2] = dot_bytes(0x01010101, bytes, inputs[i / 2]);
    }
  }
  if (!kHasHalfScales) return halves;
  const ivec4 scaled = halves * w.factors[which].half_scales;
  const ivec4 offsets = inputs.xxyy * w.factors[which].half_offsets;
  return ivec4(scaled.xy + scaled.zw, kHasHalfOffsets ? offsets.xy + offsets.zw : ivec2(0));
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
#define TURN                                                                                 \
  [[unroll]] for (int which = 0; which < 2; ++which) {                                       \
    acc = vec2(add_term(terms[which].x, scales[which], acc.x),                               \
               add_term(terms[which].y, scales[which], acc.y));                              \
    if (kHasOffset) acc = fused_normal(offsets[which], vec2(offset_scales[which]), acc);     \
  }                                                                                          \
  if (kShares > 1) acc = vec2(shuffle(acc.x, turn, kShares), shuffle(acc.y, turn, kShares));
  // An fma in software is long.
  if (kFmaIsFused && !kScaleIsExponent) {
    [[unroll]] for (int turn = 0; turn < kShares; ++turn) { TURN }
  } else {
    [[dont_unroll]] for (int turn = 0; turn < kShares; ++turn) { TURN }
  }
  return acc;
}

void multiply_unit(int unit, int g, int share) {
  const int strip = unit % kStrips;
  const Strip own = find_strip(strip);
  const uint first_step = first_step_of(own);
  const int start = unit / kStrips * 2 * args.slice_steps;
  const int end = min(start + 2 * args.slice_steps, 2 * args.x.steps);
  const int lone_column = input_column(strip, 0);
  vec2 acc = vec2(0);
  [[dont_unroll]] for (int first = start; first < end; first += kShares * kBatch) {
    RawPair raws[kBatch];
    TokenPair xs[kBatch];
    [[unroll]] for (int i = 0; i < kBatch; ++i) {
      const int pair = min(first + i * kShares + share, end - 1);
      if (kTokens == 1) xs[i] = load_token(lone_column, pair);
      raws[i] = load_pair(own.part, first_step, pair, g);
    }
    [[unroll]] for (int i = 0; i < kBatch; ++i) {
      const bool real = first + i * kShares + share < end;
      const int pair = min(first + i * kShares + share, end - 1);
      const WeightPair w = unpack_pair(raws[i], pair);
      if (kTokens == 1) {
        acc = add_pairs(acc, w, xs[i], real);
        continue;
      }
      // The sums of many tokens wait in shared memory, so that this loop need not be unrolled.
      [[dont_unroll]] for (int token = 0; token < token_count; ++token) {
        const int at = sums_at(unit, token) + g;
        acc = share == 0 && (i > 0 || first > start) ? unit_sums[at] : vec2(0);
        acc = add_pairs(acc, w, load_token(input_column(strip, token), pair), real);
        if (share == 0) unit_sums[at] = acc;
      }
    }
  }
  if (kTokens == 1 && share == 0) unit_sums[sums_at(unit, 0) + g] = acc;
}

void main() {
  if (!find_tokens()) return;
  const int kUnitInvocations = 8 * kShares;
  [[dont_unroll]] for (int unit = own_index() / kUnitInvocations; unit < args.slices * kStrips;
                       unit += kInvocations / kUnitInvocations) {
    multiply_unit(unit, own_index() / kShares % 8, own_index() % kShares);
  }
  finish();
}
