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
layout(constant_id = 2) const int kWidth = 4;
layout(constant_id = 3) const int kFours = 1;      // that an invocation finishes

const bool kWhole = kWidth % 4 == 0;
// A lane's elements, in even batches.
const int kEach = (kWidth + kSquareLanes - 1) / kSquareLanes;
const int kBatches = (kEach + 23) / 24;
const int kBatch = (kEach + kBatches - 1) / kBatches;
const bool kRagged = kBatches * kBatch * kSquareLanes != kWidth;

// The lane's sum of squares, with many loads at once and no guards. Returns whether it is right,
// as it is unless an element is so small that its square is subnormal.
bool sums_squares_quickly(Address a, Address b, float mean, out float squares) {
  squares = 0;
  uint least = ~0u;
  for (int batch = 0; batch < kBatches; ++batch) {
    const int first = own_index() + batch * kBatch * kSquareLanes;
    float x[kBatch];
    [[unroll]] for (int i = 0; i < kBatch; ++i) {
      // As bytes, so that the constant part goes into the instruction.
      const Address at = kRagged ? Address(4u * min(first + i * kSquareLanes, kWidth - 1))
                                 : Address(4u * first) + 4u * i * kSquareLanes;
      x[i] = ReadFloats(a + at).at[0];
      if (kAdds) x[i] = plus_normal(x[i], ReadFloats(b + at).at[0]);
    }
    [[unroll]] for (int i = 0; i < kBatch; ++i) {
      const float centered = kCenters ? minus_normal(x[i], mean) : x[i];
      const float element = !kRagged || first + i * kSquareLanes < kWidth ? centered : 0.0;
      least = min(least, 2u * bits_of(element) - 1u);
      squares = native_fma(element, element, squares);
    }
  }
  return kFmaKeepsSubnormals || least >= 2u * bits_of(TWO_TO(-62));
}

float lane_squares(ReadFloats a, ReadFloats b, float mean) {
  float squares;
  if (kFmaIsFused && sums_squares_quickly(Address(a), Address(b), mean, squares)) return squares;
  squares = 0;
  for (int at = own_index(); at < kWidth; at += kSquareLanes) {
    const float x = kAdds ? plus(a.at[at], b.at[at]) : kCenters ? minus(a.at[at], mean) : a.at[at];
    squares = fused(x, x, squares);
  }
  return squares;
}

int place(int four) {
  return 4 * ((int(gl_WorkGroupID.y) * kFours + four) * kSquareLanes + own_index());
}

vec4 four_of(Address row, int four) {
  return load_four(row, place(four) < kWidth ? place(four) : 0, kWidth, kWhole);
}

void main() {
  const int row = int(gl_WorkGroupID.x);
  const int count = row_count(args.rows);
  // The first row need not wait for the count.
  if (row > 0 && row >= count) return;
  const Address a = row_at(args.a, row, kWidth);
  const Address b = row_at(args.b, row, kWidth);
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
    for (int at = own_index(); at < kWidth; at += kSquareLanes)
      sum = plus(sum, ReadFloats(a).at[at]);
    mean = divided(sum_square_lanes(sum), to_float(kWidth));
    barrier();
  }
  const float squares = sum_square_lanes(lane_squares(ReadFloats(a), ReadFloats(b), mean));
  const vec4 factor = vec4(rms_factor(squares, kWidth, args.epsilon));

  [[unroll]] for (int i = 0; i < kFours; ++i) {
    const int at = place(i);
    const bool inside = at < kWidth && row < count;
    vec4 x = kAdds ? plus(own[i], added[i]) : own[i];
    if (kAdds && inside) store_four(row_at(args.sum, row, kWidth), at, kWidth, x, kWhole);
    x = times(kCenters ? minus(x, vec4(mean)) : x, factor);
    x = kCenters ? fused(x, gains[i], four_of(args.bias, i)) : times(x, gains[i]);
    store_output(args.to, row, at, kWidth, x, inside, kWhole);
  }
}
