// route_row, with a workgroup for each row. An expert's rank is the count of those that beat it.
#version 460
#extension GL_GOOGLE_include_directive : require
#include "prelude.glsl"

layout(local_size_x = 128) in;

#include "lanes.glsl"
#include "numerics.glsl"
#include "step.glsl"

#include "route_args.h"
ARGUMENTS(RouteShaderArgs);

const int kThreads = int(gl_WorkGroupSize.x);
const uint kNotFinite = ~0u;

shared uvec4 ranks[kMaxExperts / 4];  // 0 past the last
shared int winners[kMaxChosenExperts];
shared float winning_logits[kMaxChosenExperts];
shared float masses[kMaxChosenExperts];  // in the order of the experts

void main() {
  const int row = int(gl_WorkGroupID.x);
  const int count = row_count(args.rows);
  if (row > 0 && row >= count) return;
  ReadFloats logits = ReadFloats(row_at(args.logits, row, args.experts));
  const int fours = (args.experts + 3) / 4;
  for (int four = own_index(); four < fours; four += kThreads) {
    uvec4 own;
    [[unroll]] for (int i = 0; i < 4; ++i) {
      const float logit = logits.at[min(4 * four + i, args.experts - 1)];
      own[i] = 4 * four + i >= args.experts ? 0u : is_finite(logit) ? rank_of(logit) : kNotFinite;
    }
    ranks[four] = own;
  }
  barrier();

  uint largest = 0;
  for (int expert = own_index(); expert < args.experts; expert += kThreads) {
    const float logit = logits.at[expert];
    const uint own = rank_of(logit);
    int better = 0;
    for (int four = 0; four < fours; ++four) {
      const uvec4 others = ranks[four];
      // A lower index wins a tie.
      const uvec4 bars = own - uvec4(lessThan(4 * four + ivec4(0, 1, 2, 3), ivec4(expert)));
      better += sum_of(ivec4(greaterThan(others, bars)));
      largest = max(max(largest, max(others.x, others.y)), max(others.z, others.w));
    }
    if (largest == kNotFinite) better = expert;
    if (better >= args.chosen) continue;
    winners[better] = expert;
    winning_logits[better] = logit;
  }
  barrier();

  // There are no more of these than experts, so each has found `largest`.
  const bool is_chosen = own_index() < args.chosen;
  const int place = is_chosen ? own_index() : 0;
  const int expert = winners[place];
  const float gain = args.gains == 0 ? 1.0 : ReadFloats(args.gains).at[expert];
  const float mass = relative_probability(winning_logits[place], winning_logits[0]);
  int slot = 0;
  for (int i = 0; i < args.chosen; ++i) slot += int(winners[i] < expert);
  if (is_chosen) masses[slot] = mass;
  barrier();
  if (!is_chosen || row >= count) return;
  float sum = 0;
  for (int i = 0; i < args.chosen; ++i) sum = plus_normal(sum, masses[i]);
  Floats route = Floats(row_at(args.routes, 2 * row, args.chosen));
  route.at[slot] = to_float(expert);
  route.at[args.chosen + slot] =
      largest == kNotFinite ? quiet_nan() : times(divided(mass, sum), gain);
}
