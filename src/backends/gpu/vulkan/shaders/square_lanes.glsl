// The end of sum_in_lanes, for a workgroup of kSquareLanes invocations that each hold a lane.
#ifndef SQUARE_LANES_GLSL
#define SQUARE_LANES_GLSL

#include "lanes.glsl"

shared float square_lanes[kSquareLanes];

// A barrier must come between two calls.
float sum_square_lanes(float own) {
  square_lanes[own_index()] = own;
  barrier();
  vec4 lower;
  vec4 upper;
  [[unroll]] for (int i = 0; i < 4; ++i) {
    lower[i] = square_lanes[(own_index() & 31) + 32 * i];
    upper[i] = square_lanes[(own_index() & 31) + 32 * i + kSquareLanes / 2];
  }
  const vec4 sums = plus(lower, upper);
  return sum_in_halves(plus(plus(sums.x, sums.z), plus(sums.y, sums.w)), 32);
}

#endif
