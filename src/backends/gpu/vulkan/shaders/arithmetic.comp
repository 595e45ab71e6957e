// The functions that arithmetic_probe.cpp lists, in its order, each of every case.
#version 460
#extension GL_GOOGLE_include_directive : require
#include "prelude.glsl"

layout(local_size_x = 128) in;

#define ARITHMETIC_CONSTANT 0
#include "lanes.glsl"
#include "memory.glsl"
#include "sampling.glsl"

#include "arithmetic_args.h"
ARGUMENTS(ArithmeticArgs);

layout(constant_id = 1) const bool kThorough = false;

int next_result;

void give(uint bits) {
  Words(args.results).at[next_result] = bits;
  next_result += args.cases;
}
void give(int x) { give(uint(x)); }
void give(float x) { give(bits_of(x)); }

// The forms for vec4 get a case in one element, among others that need no slow path.
vec4 among(float x, float others) {
  return mix(vec4(others), vec4(x), equal(ivec4(0, 1, 2, 3), ivec4(own_index() % 4)));
}
void give(vec4 x) { give(x[own_index() % 4]); }

void main() {
  next_result = int(gl_GlobalInvocationID.x);
  ReadWords operands = ReadWords(args.operands + 12 * next_result);
  const uvec3 words = uvec3(operands.at[0], operands.at[1], operands.at[2]);
  const float a = float_from_bits(words.x);
  const float b = float_from_bits(words.y);
  const float c = float_from_bits(words.z);
  give(plus(a, b));
  give(times(a, b));
  give(fused(a, b, c));
  give(fused_normal(a, b, c));
  give(divided(a, b));
  give(root(a));
  give(at_least(a, b));
  give(at_most(a, b));
  give(at_least_normal(a, b));
  give(uint(is_above(a, b)));
  give(ceiling(a));
  give(to_float(int(words.x)));
  give(to_float(words.x));
  give(halves_to_f32(words.x).x);
  give(halves_to_f32(words.x).y);
  give(dot_bytes(words.x, words.y, int(words.z)));
  give(dot_signed_unsigned(words.x, words.y, int(words.z)));
  give(dot_unsigned(words.x, words.y, int(words.z)));

  // What a driver would like to fold.
  give(plus(a, 0.0));
  give(fused_normal(a, b, 0.0));
  give(minus(plus(a, kRounder), kRounder));
  give(plus(times(a, c), b));

  const bool is_in_order =
      gl_SubgroupSize == kSubgroupSize && gl_SubgroupInvocationID == own_index() % kSubgroupSize;
  give(uint(shuffle_xor(own_index(), 3) == (own_index() ^ 3) && is_in_order));
  if (!kThorough) return;

  give(plus(among(a, 1.5), among(b, 2.5)));
  give(minus(among(a, 1.5), among(b, 2.5)));
  give(times(among(a, 1.5), among(b, 2.5)));
  give(fused(among(a, 1.5), among(b, 2.5), among(c, 3.5)));
  give(fused_normal(among(a, 1.5), among(b, 2.5), among(c, 3.5)));
  give(divided(among(a, 1.5), among(b, 2.5)));
  give(to_float(packUint2x32(words.xy) >> (words.z & 63u)));
  give(to_float(int64_t(packUint2x32(words.xy)) >> (words.z & 63u)));
  give(power_of_two(at_most(a, 126.0)));
  give(natural_log(float_from_bits(kLeastNormalBits + words.x % 0x7f000000u)));
  give(gumbel_noise(packUint2x32(words.xy), int(words.z >> 8)));
  give(uint(share_of_mass(packUint2x32(words.xy) >> 12, float_from_bits(bits_of(1.0) - (words.z >> 5)))));
}
