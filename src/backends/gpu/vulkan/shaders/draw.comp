// The sampler, with a workgroup for each row.
#version 460
#extension GL_GOOGLE_include_directive : require
#include "prelude.glsl"

layout(local_size_x = 256, local_size_x_id = 0) in;

#include "adjusted_logits.glsl"
#include "best_keys.glsl"

// An invocation's part is one of the scan's, or several.
int part_bits() { return findMSB(kPartLogits) + findMSB((args.part_count - 1) / kThreads) + 1; }
uint64_t key_of(int part, int index) { return adjusted_key((part << part_bits()) + index); }

// No key below this has so much mass. The margin covers every rounding.
uint64_t floor_for(uint64_t least_mass, float top_logit) {
  const float logit = plus(top_logit, minus_normal(log_of_mass(max(least_mass, 1ul)), 1.0));
  return least_mass == 0 ? kBanned + 1 : rank_key(-1, logit);
}

// The key whose id is drawn.
uint64_t sampled(DrawInfo how, uint64_t own_best, uint64_t top) {
  const float top_logit = ranked_logit(top);
  const uint64_t least_mass = share_of_mass(1ul << 32, how.min_p);
  uint64_t floor = kBanned + 1;
  // Top-p needs the mass of all that top-k leaves, and min-p comes after it.
  [[dont_unroll]] for (int step = how.top_k > 0 ? kBestOfParts : kMasses;; ++step) {
    const bool is_last = step > kMasses || step == kMasses && bits_of(how.top_p) == bits_of(1.0);
    if (step >= kMasses) floor = max(floor, floor_for(is_last ? least_mass : 1ul, top_logit));
    if (is_last) break;
    floor = raise_floor(step, own_best, floor, top, how.top_k, how.top_p);
  }

  // The best token enters first, to spare the noise of those that cannot beat it.
  uint64_t winner = kBanned;
  const int live = list_live_parts(own_best, floor);
  for (int i = own_index() - kThreads; i < live; i += kThreads) {
    const uint64_t key = i < 0 ? top : live_key(i);
    if (key < floor) continue;
    const float logit = ranked_logit(key);
    const float score = divided(minus(logit, top_logit), how.temperature);
    if (plus_normal(score, kLargestNoise) < ranked_logit(winner) ||
        probability_mass(logit, top_logit) < least_mass)
      continue;
    const int id = ranked_id(key);
    winner = max(winner, rank_key(id, plus(score, gumbel_noise(how.noise_key, id))));
  }
  return largest_in_workgroup(winner);
}

void main() {
  if (own_row() >= row_count(args.rows)) return;
  const DrawInfo how = draw_info();
  const int each = (1 << part_bits()) / kPartLogits;
  uint64_t own_best = kBanned;
  uint64_t hash = 0;
  for (int i = own_index() * each; i < min((own_index() + 1) * each, args.part_count); ++i) {
    const u64vec2 part = ReadParts(args.parts).at[own_row() * args.part_count + i];
    own_best = max(own_best, part.x);
    hash += part.y;
  }
  uint64_t winner = largest_in_workgroup(own_best);
  hash = sum_in_workgroup(hash);
  const bool drawable = winner != kBanned && is_finite(ranked_logit(winner));
  if (drawable && how.top_k != 1) winner = sampled(how, own_best, winner);
  if (own_index() == 0) {
    Word4s(args.outcomes).at[own_row()] =
        uvec4(unpackUint2x32(hash), drawable ? ranked_id(winner) : -1, 0);
  }
}
