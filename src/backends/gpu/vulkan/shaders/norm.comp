// The norms of whole rows. Every workgroup of a row sums all of it, an invocation to a lane, and
// then finishes its share.
#version 460
#extension GL_GOOGLE_include_directive : require
#include "prelude.glsl"

layout(local_size_x = 256) in;

#include "quantized_rows.glsl"
#include "square_lanes.glsl"

#include "norm_args.h"
ARGUMENTS(NormShaderArgs);

layout(constant_id = 0) const bool kCenters = false;  // a layer norm
layout(constant_id = 1) const bool kAdds = false;
layout(constant_id = 2) const bool kWhole = true;  // whether the width is a multiple of 4
layout(constant_id = 3) const int kFours = 1;      // that an invocation finishes

const int kBatch = 16;

// The lane's sum of squares, with many loads at once and no guards. Returns whether it is right,
// as it is unless an element is so small that its square is subnormal.
bool sums_squares_quickly(ReadFloats a, ReadFloats b, float mean, out float squares) {
  squares = 0;
  uint least = ~0u;
  for (int first = own_index(); first < args.width; first += kBatch * kSquareLanes) {
    float x[kBatch];
    [[unroll]] for (int i = 0; i < kBatch; ++i) {
      const int at = min(first + i * kSquareLanes, args.width - 1);
      x[i] = kAdds ? plus_normal(a.at[at], b.at[at]) : a.at[at];
    }
    [[unroll]] for (int i = 0; i < kBatch; ++i) {
      const float centered = kCenters ? minus_normal(x[i], mean) : x[i];
      const float element = first + i * kSquareLanes < args.width ? centered : 0.0;
      least = min(least, 2u * bits_of(element) - 1u);
      squares = native_fma(element, element, squares);
    }
  }
  return kFmaKeepsSubnormals || least >= 2u * bits_of(TWO_TO(-62));
}

float lane_squares(ReadFloats a, ReadFloats b, float mean) {
  float squares;
  if (kFmaIsFused && sums_squares_quickly(a, b, mean, squares)) return squares;
  squares = 0;
  for (int at = own_index(); at < args.width; at += kSquareLanes) {
    const float x = kAdds ? plus(a.at[at], b.at[at]) : kCenters ? minus(a.at[at], mean) : a.at[at];
    squares = fused(x, x, squares);
  }
  return squares;
}

int place(int four) {
  return 4 * ((int(gl_WorkGroupID.y) * kFours + four) * kSquareLanes + own_index());
}

vec4 four_of(Address row, int four) {
  return load_four(row, place(four) < args.width ? place(four) : 0, args.width, kWhole);
}

void main() {
  const int row = int(gl_WorkGroupID.x);
  const int count = row_count(args.rows);
  // The first row need not wait for the count.
  if (row > 0 && row >= count) return;
  const Address a = row_at(args.a, row, args.width);
  const Address b = row_at(args.b, row, args.width);
  vec4 own[kFours];
  vec4 added[kFours];
  vec4 gains[kFours];
  [[unroll]] for (int i = 0; i < kFours; ++i) {
    own[i] = four_of(a, i);
    if (kAdds) added[i] = four_of(b, i);
    gains[i] = four_of(args.gain, i);
  }

  float mean = 0;
  if (kCenters) {
    float sum = 0;
    for (int at = own_index(); at < args.width; at += kSquareLanes)
      sum = plus(sum, ReadFloats(a).at[at]);
    mean = divided(sum_square_lanes(sum), to_float(args.width));
    barrier();
  }
  const float squares = sum_square_lanes(lane_squares(ReadFloats(a), ReadFloats(b), mean));
  const vec4 factor = vec4(rms_factor(squares, args.width, args.epsilon));

  [[unroll]] for (int i = 0; i < kFours; ++i) {
    const int at = place(i);
    const bool inside = at < args.width && row < count;
    vec4 x = kAdds ? plus(own[i], added[i]) : own[i];
    if (kAdds && inside) store_four(row_at(args.sum, row, args.width), at, args.width, x, kWhole);
    x = times(kCenters ? minus(x, vec4(mean)) : x, factor);
    x = kCenters ? fused(x, gains[i], four_of(args.bias, i)) : times(x, gains[i]);
    store_output(args.to, row, at, args.width, x, inside, kWhole);
  }
}
