// What neighbouring invocations do together. Workgroups have one dimension, whose size is declared
// before this is included. `n` is a constant power of two, and each run of n invocations from the
// first works by itself. Beyond a subgroup these go through shared memory, so every invocation of
// the workgroup must call them.
#ifndef LANES_GLSL
#define LANES_GLSL

#include "exact.glsl"

const bool kHasByteDots = (kArithmetic & uint(kByteDotsBit)) != 0u;

// The probe checks that subgroups are runs of these.
int own_index() { return int(gl_LocalInvocationIndex); }

shared uint lane_words[gl_WorkGroupSize.x];

uint through_shared_memory(uint x, int from) {
  lane_words[own_index()] = x;
  barrier();
  const uint other = lane_words[from];
  barrier();
  return other;
}

uint within_subgroup(uint x, int mask) { return subgroupShuffleXor(x, uint(mask)); }
int within_subgroup(int x, int mask) { return subgroupShuffleXor(x, uint(mask)); }
float within_subgroup(float x, int mask) {
  return float_from_bits(within_subgroup(bits_of(x), mask));
}

// What the invocation whose index differs in the bits of `mask`, a constant, holds.
uint shuffle_xor(uint x, int mask) {
  if (mask < kSubgroupSize) return within_subgroup(x, mask);
  return through_shared_memory(x, own_index() ^ mask);
}
int shuffle_xor(int x, int mask) { return int(shuffle_xor(uint(x), mask)); }
float shuffle_xor(float x, int mask) { return float_from_bits(shuffle_xor(bits_of(x), mask)); }

// What invocation `lane` of these n holds.
uint shuffle(uint x, int lane, int n) {
  if (n <= kSubgroupSize) return subgroupShuffle(x, gl_SubgroupInvocationID & uint(-n) | uint(lane));
  return through_shared_memory(x, own_index() & -n | lane);
}
int shuffle(int x, int lane, int n) { return int(shuffle(uint(x), lane, n)); }
float shuffle(float x, int lane, int n) { return float_from_bits(shuffle(bits_of(x), lane, n)); }

// In all that follow, each of the n gets the result. The steps that most subgroups hold are written
// out, since NVIDIA's driver does not unroll them.
#define LANE_STEP(combine, mask) \
  if (mask < min(n, kSubgroupSize)) x = combine(x, within_subgroup(x, mask));
#define ACROSS_LANES(Value, name, combine)                                  \
  Value name(Value x, int n) {                                              \
    LANE_STEP(combine, 1)                                                   \
    LANE_STEP(combine, 2)                                                   \
    LANE_STEP(combine, 4)                                                   \
    LANE_STEP(combine, 8)                                                   \
    LANE_STEP(combine, 16)                                                  \
    const int done = min(kSubgroupSize, 32);                                \
    if (n <= done) return x;                                                \
    for (int mask = done; mask < n; mask *= 2) x = combine(x, shuffle_xor(x, mask)); \
    return x;                                                               \
  }
#define WRAPPING_SUM(a, b) ((a) + (b))
ACROSS_LANES(int, sum_across, WRAPPING_SUM)
ACROSS_LANES(uint, sum_across, WRAPPING_SUM)
ACROSS_LANES(int, largest_across, max)
ACROSS_LANES(uint, largest_across, max)
// For floats that are not NaN.
ACROSS_LANES(float, largest_across, at_least)
ACROSS_LANES(float, largest_across_normal, at_least_normal)
// Adjacent lanes first.
ACROSS_LANES(float, sum_in_pairs, plus)
ACROSS_LANES(float, sum_in_pairs_normal, plus_normal)

// The upper half is added to the lower half until one is left.
float sum_in_halves(float x, int n) {
  const int left = min(kSubgroupSize, 32);
  if (n > left) {
    for (int mask = n / 2; mask >= left; mask /= 2) x = plus(x, shuffle_xor(x, mask));
  }
  LANE_STEP(plus, 16)
  LANE_STEP(plus, 8)
  LANE_STEP(plus, 4)
  LANE_STEP(plus, 2)
  LANE_STEP(plus, 1)
  return x;
}

// OpSDot, OpUDot and OpSUDot. The last operand says that a word is four bytes.
#define PACKED_DOT(opcode, name)                                                       \
  spirv_instruction(extensions = ["SPV_KHR_integer_dot_product"],                      \
                    capabilities = [6018, 6019], id = opcode)                          \
  name(uint a, uint b, spirv_literal int packing);
PACKED_DOT(4450, int native_signed_dot)
PACKED_DOT(4451, uint native_unsigned_dot)
PACKED_DOT(4452, int native_mixed_dot)

ivec4 signed_bytes(uint word) { return ivec4(uvec4(word) << uvec4(24, 16, 8, 0)) >> 24; }
ivec4 unsigned_bytes(uint word) { return ivec4(uvec4(word) >> uvec4(0, 8, 16, 24) & 0xffu); }
int sum_of(ivec4 x) { return (x.x + x.y) + (x.z + x.w); }

// Four bytes times four, plus a sum, which may wrap. Both are signed, unless the name says more.
int dot_bytes(uint a, uint b, int sum) {
  if (kHasByteDots) return native_signed_dot(a, b, 0) + sum;
  return sum_of(signed_bytes(a) * signed_bytes(b)) + sum;
}
int dot_signed_unsigned(uint a, uint b, int sum) {
  if (kHasByteDots) return native_mixed_dot(a, b, 0) + sum;
  return sum_of(signed_bytes(a) * unsigned_bytes(b)) + sum;
}
int dot_unsigned(uint a, uint b, int sum) {
  if (kHasByteDots) return int(native_unsigned_dot(a, b, 0)) + sum;
  return sum_of(unsigned_bytes(a) * unsigned_bytes(b)) + sum;
}

#endif
