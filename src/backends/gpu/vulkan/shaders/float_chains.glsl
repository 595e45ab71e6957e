// Some chains of fma are too hot for a guard on each. But if every factor is zero or at least
// 2^-40, all sums are multiples of 2^-126, and none is subnormal. So a shader notes its factors,
// and takes the guarded way only if one of them is smaller.
#ifndef FLOAT_CHAINS_GLSL
#define FLOAT_CHAINS_GLSL

#include "exact.glsl"

const bool kNotesFactors = kFmaIsFused && !kFmaKeepsSubnormals;

shared bool has_tiny_factor;
uint least_factor = ~0u;

void start_noting_factors() {
  if (!kNotesFactors) return;
  has_tiny_factor = false;
  barrier();
}

void note_factor(float x) { least_factor = min(least_factor, 2u * bits_of(x) - 1u); }
void note_factors(vec4 x) {
  [[unroll]] for (int i = 0; i < 4; ++i) note_factor(x[i]);
}

bool own_chains_are_exact() {
  return kNotesFactors ? least_factor >= 2u * bits_of(TWO_TO(-40)) - 1u : kFmaIsFused;
}

// Of the whole workgroup. It is a barrier too.
bool native_chains_are_exact() {
  if (kNotesFactors && !own_chains_are_exact()) has_tiny_factor = true;
  barrier();
  return kNotesFactors ? !has_tiny_factor : kFmaIsFused;
}

int slice_length(int columns) { return (columns + 2047) / 2048 * 256; }

#endif
