// A block of an r8 or q16 row among kBlockLanes invocations, which hold its fours in turn. They are
// within one subgroup.
#ifndef LONG_BLOCK_GLSL
#define LONG_BLOCK_GLSL

layout(local_size_x_id = 0) in;
layout(constant_id = 1) const bool kWide = false;
layout(constant_id = 2) const int kBlockLanes = 8;

#include "long_layout.glsl"
#include "quantized_rows.glsl"

#include "long_rows_args.h"

const int kFours = kLongBlock / 4 / kBlockLanes;
const int kTurnBlocks = int(gl_WorkGroupSize.x) / kBlockLanes;

vec4 own[kFours];

int own_block(int turn) { return turn * kTurnBlocks + own_index() / kBlockLanes; }
int in_block(int four) { return 4 * (four * kBlockLanes + own_index() % kBlockLanes); }

void apply_signs(uvec4 signs) {
  [[unroll]] for (int i = 0; i < kFours; ++i) {
    const uint bits = signs[in_block(i) >> 5] >> (in_block(i) & 31);
    own[i] = float_from_bits(bits_of(own[i]) ^ uvec4(bits) << uvec4(31, 30, 29, 28) & kSignBit);
  }
}

void apply_hadamard() {
  [[unroll]] for (int i = 0; i < kFours; ++i) {
    vec4 x = own[i];
    x = plus(x.xxzz, vec4(x.y, negated(x.y), x.w, negated(x.w)));
    x = plus(x.xyxy, vec4(x.zw, negated(x.z), negated(x.w)));
    [[unroll]] for (int mask = 1; mask < kBlockLanes; mask *= 2) {
      const uint sign = (own_index() & mask) == 0 ? 0u : kSignBit;
      x = plus(subgroupShuffleXor(x, uint(mask)), float_from_bits(bits_of(x) ^ sign));
    }
    own[i] = x;
  }
  [[unroll]] for (int mask = 1; mask < kFours; mask *= 2) {
    [[unroll]] for (int i = 0; i < kFours; ++i) {
      if ((i & mask) != 0) continue;
      const vec4 first = own[i];
      own[i] = plus(first, own[i | mask]);
      own[i | mask] = minus(first, own[i | mask]);
    }
  }
}

float block_squares() {
  float sums[kFours];
  [[unroll]] for (int i = 0; i < kFours; ++i) {
    const vec4 squares = times(own[i], own[i]);
    sums[i] =
        sum_in_pairs(plus(plus(squares.x, squares.y), plus(squares.z, squares.w)), kBlockLanes);
  }
  [[unroll]] for (int count = kFours / 2; count > 0; count /= 2) {
    [[unroll]] for (int i = 0; i < kFours / 2; ++i) {
      if (i < count) sums[i] = plus(sums[2 * i], sums[2 * i + 1]);
    }
  }
  return sums[0];
}

#define SIGNS_OF(lines) uvec4(lines.signs[0], lines.signs[1], lines.signs[2], lines.signs[3])

#endif
