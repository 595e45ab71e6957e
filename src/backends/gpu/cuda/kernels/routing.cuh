#pragma once

// Choosing a row's experts in one warp, and finding the tokens of a matmul's block.

#include "backends/gpu/cuda/kernels/common.cuh"
#include "numerics/experts.h"

namespace isobit::gpu {

// Lane r has the expert with the r-th largest logit, if r is less than the number chosen.
struct RankedExpert {
  // Keys are in the order of the logits. A row with a logit that is not finite has only this one.
  static constexpr unsigned kNotFinite = 1;

  static ISOBIT_DEVICE unsigned key_of(float logit) {
    const unsigned bits = bits_of(logit + 0.0f);
    return bits >> 31 != 0 ? ~bits : bits | 1u << 31;
  }
  ISOBIT_DEVICE float logit() const {
    return float_from_bits(key >> 31 != 0 ? key ^ 1u << 31 : ~key);
  }

  // Of the whole warp's.
  ISOBIT_DEVICE int lane_with_slot(int wanted) const {
    return __ffs(__ballot_sync(kAllLanes, slot == wanted)) - 1;
  }

  int expert;
  int slot;  // its place among the chosen, by index; negative in the other lanes
  unsigned key;
};

// Lane l gets the keys of experts l, l + 32 and so on; 0 past the last.
template <int kPerLane>
ISOBIT_DEVICE void read_keys(const RouteArgs& route, size_t row, unsigned (&keys)[kPerLane]) {
  const int lane = lane_index();
  float logits[kPerLane];
#pragma unroll
  for (int i = 0; i < kPerLane; ++i)
    logits[i] =
        __ldcg(route.logits + row * route.experts + min(i * kWarp + lane, route.experts - 1));
  bool finite = true;
#pragma unroll
  for (const float logit : logits) finite = finite && is_finite(logit);
  finite = __ballot_sync(kAllLanes, !finite) == 0;
#pragma unroll
  for (int i = 0; i < kPerLane; ++i) {
    keys[i] = i * kWarp + lane >= route.experts ? 0
              : finite                          ? RankedExpert::key_of(logits[i])
                                                : RankedExpert::kNotFinite;
  }
}

template <int kPerLane>
ISOBIT_DEVICE RankedExpert rank_experts(const RouteArgs& route, size_t row) {
  const int lane = lane_index();
  unsigned keys[kPerLane];
  read_keys(route, row, keys);
  RankedExpert own = {0, -2 * kMaxChosenExperts, 0};
#pragma unroll 1
  for (int rank = 0; rank < route.chosen; ++rank) {
    unsigned own_best = 0;
    int own_first = 0;
#pragma unroll
    for (int i = 0; i < kPerLane; ++i) {
      own_first = keys[i] > own_best ? i * kWarp + lane : own_first;
      own_best = max(own_best, keys[i]);
    }
    const unsigned best = largest_in_warp(own_best);
    const int winner = ~largest_in_warp(own_best == best ? ~own_first : 0);
#pragma unroll
    for (int i = 0; i < kPerLane; ++i) keys[i] = i * kWarp + lane == winner ? 0 : keys[i];
    const int lower = __popc(__ballot_sync(kAllLanes, lane < rank && own.expert < winner));
    own.slot += winner < own.expert ? 1 : 0;
    if (lane == rank) own = {winner, lower, best};
  }
  return own;
}

// Among at most kMostInMatMul experts.
ISOBIT_DEVICE RankedExpert rank_few_experts(const RouteArgs& route, size_t row) {
  constexpr int kMost = RouteArgs::kMostInMatMul / kWarp;
  return route.experts <= kMost / 2 * kWarp ? rank_experts<kMost / 2>(route, row)
                                            : rank_experts<kMost>(route, row);
}

// Tries a shortcut that fails if any of the largest logits are equal.
template <int kPerLane>
ISOBIT_DEVICE bool find_distinct_expert(const RouteArgs& route, size_t row, int slot, int& expert) {
  unsigned keys[kPerLane];
  read_keys(route, row, keys);
  // Less the last one found, the keys below that wrap around to the top.
  unsigned least = 0;
#pragma unroll 4
  for (int rank = 0; rank < route.chosen; ++rank) {
    unsigned own_best = 0;
#pragma unroll
    for (const unsigned key : keys) own_best = max(own_best, key - least);
    least += largest_in_warp(own_best);
  }
  int count = 0;
#pragma unroll
  for (int i = 0; i < kPerLane; ++i) {
    const unsigned taken = __ballot_sync(kAllLanes, keys[i] >= least);
    if (keys[i] >= least && count + __popc(taken & ((1u << lane_index()) - 1)) == slot)
      expert = i * kWarp + lane_index();
    count += __popc(taken);
  }
  return count == route.chosen && least > RankedExpert::kNotFinite;
}

// One lane sets `expert`, which is in shared memory.
ISOBIT_DEVICE void find_expert_in_slot(const RouteArgs& route, size_t row, int slot, int& expert) {
  constexpr int kMost = RouteArgs::kMostInMatMul / kWarp;
  if (route.experts <= kMost / 2 * kWarp ? find_distinct_expert<kMost / 2>(route, row, slot, expert)
                                         : find_distinct_expert<kMost>(route, row, slot, expert))
    return;
  __syncwarp();
  const RankedExpert ranked = rank_experts<kMost>(route, row);
  if (ranked.slot == slot) expert = ranked.expert;
}

// The rest of route_row.
ISOBIT_DEVICE void store_route(const RouteArgs& route, size_t row, const RankedExpert& own) {
  const float gain = route.gains != nullptr ? route.gains[own.expert] : 1.0f;
  const float mass = expert_mass(own.logit(), __shfl_sync(kAllLanes, own.logit(), 0));
  float sum = 0;
  for (int slot = 0; slot < route.chosen; ++slot)
    sum += __shfl_sync(kAllLanes, mass, own.lane_with_slot(slot));
  if (own.slot < 0) return;
  route.out[2 * row * route.chosen + own.slot] = static_cast<float>(own.expert);
  route.out[(2 * row + 1) * route.chosen + own.slot] =
      own.key == RankedExpert::kNotFinite ? quiet_nan() : mass / sum * gain;
}

// With experts, a token is a pair.
ISOBIT_DEVICE int token_at(const ExpertRouting& routing, int place) {
  return routing.groups.pairs != nullptr ? __ldcg(routing.groups.pairs + place) : place;
}

// Kernels before the last may have written it, so this too reads past the L1 cache.
ISOBIT_DEVICE ExpertBlock expert_block(const ExpertGroups& groups, int index) {
  const uint4 words = __ldcg(reinterpret_cast<const uint4*>(groups.blocks) + index);
  return {static_cast<int>(words.x), static_cast<int>(words.y), static_cast<int>(words.z)};
}

}  // namespace isobit::gpu
