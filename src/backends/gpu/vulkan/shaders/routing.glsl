// route_row, by a whole workgroup. An expert's rank is the count of those that beat it. The
// includer defines kMostRouted, the most experts.

#include "lanes.glsl"
#include "memory.glsl"
#include "numerics.glsl"

const uint kNotFinite = ~0u;

shared uvec4 ranks[kMostRouted / 4];  // 0 past the last
shared int winners[kMaxChosenExperts];
shared float winning_logits[kMaxChosenExperts];
shared float masses[kMaxChosenExperts];  // in the order of the experts

// Fills `winners`. An invocation whose index is an expert's returns whether all logits are finite.
bool choose_experts(ReadFloats logits, int experts, int chosen) {
  const int fours = (experts + 3) / 4;
  for (int four = own_index(); four < fours; four += int(gl_WorkGroupSize.x)) {
    uvec4 own;
    [[unroll]] for (int i = 0; i < 4; ++i) {
      const float logit = logits.at[min(4 * four + i, experts - 1)];
      own[i] = 4 * four + i >= experts ? 0u : is_finite(logit) ? rank_of(logit) : kNotFinite;
    }
    ranks[four] = own;
  }
  barrier();

  uint largest = 0;
  for (int expert = own_index(); expert < experts; expert += int(gl_WorkGroupSize.x)) {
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
    if (better >= chosen) continue;
    winners[better] = expert;
    winning_logits[better] = logit;
  }
  barrier();
  return largest != kNotFinite;
}

int slot_of(int expert, int chosen) {
  int slot = 0;
  for (int i = 0; i < chosen; ++i) slot += int(winners[i] < expert);
  return slot;
}

// `gains` may be null.
void store_route(Floats route, int chosen, Address gains, bool finite) {
  // There are no more of these than experts, so each knows whether all are finite.
  const bool is_chosen = own_index() < chosen;
  const int place = is_chosen ? own_index() : 0;
  const int expert = winners[place];
  const float gain = gains == 0 ? 1.0 : ReadFloats(gains).at[expert];
  const float mass = relative_probability(winning_logits[place], winning_logits[0]);
  const int slot = slot_of(expert, chosen);
  if (is_chosen) masses[slot] = mass;
  barrier();
  if (!is_chosen) return;
  float sum = 0;
  for (int i = 0; i < chosen; ++i) sum = plus_normal(sum, masses[i]);
  route.at[slot] = to_float(expert);
  route.at[chosen + slot] = finite ? times(divided(mass, sum), gain) : quiet_nan();
}
