// Folding the sums of tiles and spans, as numerics/attention.h does. A denominator is near 1 or
// more, so only numerators and their factors can be subnormal.
#ifndef ATTENTION_SUMS_GLSL
#define ATTENTION_SUMS_GLSL

#include "kv_tiles.glsl"

struct Partial {
  float exponent;
  float den;
  float unit;
};

struct FoldFactors {
  float running;
  float added;
};

Partial empty_partial() { return Partial(-TWO_TO(25), 0.0, 1.0); }

Partial starting_partial(int head_index) {
  if (args.sinks == 0) return empty_partial();
  const float score = times(ReadFloats(args.sinks).at[head_index], kLog2E);
  return Partial(ceiling(score), power_of_two(minus_normal(score, ceiling(score))), 1.0);
}

FoldFactors fold(inout Partial running, Partial added) {
  const float exponent = at_least_normal(running.exponent, added.exponent);
  const float keep = whole_power_of_two(minus_normal(running.exponent, exponent));
  const float take = whole_power_of_two(minus_normal(added.exponent, exponent));
  running.exponent = exponent;
  // The product is exact, so this is the fma.
  running.den = plus_normal(times_normal(added.den, take), times_normal(running.den, keep));
  return FoldFactors(keep, times(added.unit, take));
}

vec4 fold_numerators(vec4 running, vec4 added, FoldFactors factors) {
  return fused(added, vec4(factors.added), times(running, vec4(factors.running)));
}

// fma(num, inverse_den, +0). It is the product, unless that is exactly -0.
vec4 attention_output(vec4 num, float inverse_den) {
  const uvec4 product = bits_of(times(num, vec4(inverse_den)));
  const bvec4 is_zero = equal(magnitude_bits(num), uvec4(0));
  return float_from_bits(mix(product, product & ~kSignBit, is_zero));
}

// What one tile or span adds to one query: a Partial, padded to four floats, then the numerators.
const int kSumFloats = 4 + kSize;

Address sum_address(int entry, int head_index) {
  return row_at(args.sums, entry * args.heads + head_index, kSumFloats);
}

void store_partial(Address sum, Partial partial) {
  Float4s(sum).at[0] = vec4(partial.exponent, partial.den, partial.unit, 0.0);
}

// Elements `at` onwards of one head. Every invocation of the workgroup calls it.
void write_attended(int row, int head_index, int at, vec4 num, float den, bool real) {
  const vec4 x = attention_output(num, divided(1.0, den));
  const bool inside = real && at < args.size;
  if (inside) {
    store_four(row_at(args.result.floats, row * args.heads + head_index, args.size), at, args.size,
               x);
  }
  store_output(OutputArgs(Address(0), args.result.quantized), row, head_index * args.size + at, 0,
               x, inside);
}

#endif
