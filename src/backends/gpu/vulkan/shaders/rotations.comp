#version 460
#extension GL_GOOGLE_include_directive : require
// rotation_at. Of two neighbouring invocations, one finds a pair's cosine and the other its sine.

layout(local_size_x = 64) in;

#include "numerics.glsl"
#include "software_doubles.glsl"
#include "step.glsl"

#include "rotations_args.h"
ARGUMENTS(RotationsArgs);

const Double kDoubleFour = 1025ul << 52;
const Double kDoubleRounder = 1075ul << 52 | 1ul << 51;

void main() {
  const int row = int(gl_WorkGroupID.x);
  const int index = int(gl_WorkGroupID.y * gl_WorkGroupSize.x + gl_LocalInvocationIndex);
  const int pair = index >> 1;
  const bool is_sine = (index & 1) != 0;
  if (row >= row_count(args.rows) || pair >= args.pairs) return;
  const RowInfo info = row_info(args.rows, row);
  const int position = info.position + rope_shift(info);
  const Double turns =
      packUint2x32(ReadWord2s(args.turns).at[(has_long_rope(info) ? args.pairs : 0) + pair]);
  const float growth = natural_log(to_float(1 + position / args.period));
  const float magnitude = times(args.base, fused(args.growth, growth, 1.0));

  const Double quarters = double_times(double_times(double_from(position), turns), kDoubleFour);
  const Double whole = double_minus(double_plus(quarters, kDoubleRounder), kDoubleRounder);
  const Double x = double_times(double_minus(quarters, whole), args.quarter_turn);
  const Double square = double_times(x, x);
  Double series = kDoubleOne;
  [[dont_unroll]] for (int term = is_sine ? 9 : 10; term >= 0; term -= 2) {
    const Double factor = double_times(square, args.reciprocals[term]);
    series = double_minus(kDoubleOne, double_times(series, factor));
  }
  series = double_times(is_sine ? x : kDoubleOne, series);
  const float result = float_from(double_times(series, double_from(magnitude)));

  // Each quarter turn takes a cosine to the sine's place, and a sine, negated, to the cosine's.
  const uint place = low_bits_of(whole) + uint(is_sine);
  const bool is_number = exponent_of(turns) != 0x7ff && is_finite(magnitude);
  Words(row_at(args.rotations, row, 2 * args.pairs)).at[2 * pair + int(place & 1u)] =
      is_number ? bits_of(result) ^ (place & 2u) << 30 : bits_of(quiet_nan());
}
