#pragma once

// How a block of kKeyThreads finds the best of a row's rank keys. Each `for_each(floor, visit)`
// shares out the keys from `floor` up among its threads.

#include "backends/gpu/cuda/kernels/common.cuh"
#include "backends/gpu/cuda/logprobs.h"

namespace isobit::gpu {

using Key = unsigned long long;

inline constexpr int kKeyWarps = 32;
inline constexpr int kKeyThreads = kKeyWarps * kWarp;
// Below the key of every token that may be drawn.
inline constexpr Key kBanned = 0;

template <class Combine>
ISOBIT_DEVICE Key across_block(Key x, Combine combine) {
  __shared__ Key of_warp[kKeyWarps];
  x = across_lanes<1, 16>(x, combine);
  __syncthreads();
  if (lane_index() == 0) of_warp[warp_index()] = x;
  __syncthreads();
  return across_lanes<1, 16>(of_warp[lane_index()], combine);
}

// The floor that keeps the fewest of the keys from `floor` to `top` whose weights reach `target`.
template <class ForEach, class Weight>
ISOBIT_DEVICE Key raise_floor(const ForEach& for_each, Key floor, Key top, Key target,
                              const Weight& weight) {
  // Bisects, and stops as soon as the lowest key kept is one that cannot be spared.
  while (floor < top) {
    const Key trial = top - (top - floor) / 2;
    Key sum = 0;
    Key lowest_inverted = 0;
    for_each(trial, [&](Key key) {
      sum += weight(key);
      lowest_inverted = max(lowest_inverted, ~key);
    });
    sum = across_block(sum, Plus{});
    if (sum < target) {
      top = trial - 1;
      continue;
    }
    floor = ~across_block(lowest_inverted, Larger{});
    if (sum - weight(floor) < target) break;
  }
  return floor;
}

struct CountsOne {
  ISOBIT_DEVICE Key operator()(Key /*key*/) const { return 1; }
};

// Neighbouring threads that offer one key between them to quick_floor.
inline constexpr int kOfferingThreads = kKeyThreads / kMostRanked;

// This thread's place among kKeyThreads, such that neighbouring places make different offers.
ISOBIT_DEVICE int spread_index() {
  return threadIdx.x % kOfferingThreads * kMostRanked + threadIdx.x / kOfferingThreads;
}

// A floor that keeps the row's best `count`, from each thread's best key or kBanned. It keeps few
// others if those best are spread over the threads.
ISOBIT_DEVICE Key quick_floor(Key own, int count) {
  __shared__ Key offers[kMostRanked];
  own = across_lanes<1, kOfferingThreads / 2>(own, Larger{});
  __syncthreads();
  if (threadIdx.x % kOfferingThreads == 0) offers[threadIdx.x / kOfferingThreads] = own;
  __syncthreads();
  int better = 0;
  for (int i = threadIdx.x % kOfferingThreads; i < kMostRanked; i += kOfferingThreads)
    better += offers[i] > own ? 1 : 0;
  better = across_lanes<1, kOfferingThreads / 2>(better, Plus{});
  return max(across_block(better == count - 1 ? own : kBanned, Larger{}), kBanned + 1);
}

struct RankedKey {
  Key key;  // kBanned in a thread that has none
  int rank;
  Key mass_above;  // of the better keys
};

// Returns how many keys there are from `floor` up. The first kKeyThreads to be found go in `keys`.
template <class ForEach>
ISOBIT_DEVICE int list_keys(const ForEach& for_each, Key floor, Key* keys) {
  __shared__ int listed;
  __syncthreads();
  if (threadIdx.x == 0) listed = 0;
  __syncthreads();
  for_each(floor, [&](Key key) {
    if (const int place = atomicAdd(&listed, 1); place < kKeyThreads) keys[place] = key;
  });
  __syncthreads();
  return listed;
}

// Lists this thread's one key.
struct OwnKey {
  template <class Visit>
  ISOBIT_DEVICE void operator()(Key floor, const Visit& visit) const {
    if (key >= floor) visit(key);
  }
  Key key;
};

// Gives each of the best `count` keys, at most kMostRanked, to one thread. `own` is the best of
// those that this thread has seen, where each key was seen by at most one.
template <class ForEach>
ISOBIT_DEVICE RankedKey rank_best(const ForEach& for_each, Key own, Key top, int count) {
  __shared__ Key keys[kKeyThreads];
  __shared__ Key masses[kKeyThreads];
  const auto listed_at = [&](int place, int listed) {
    return place < listed ? keys[place] : kBanned;
  };
  Key floor = quick_floor(own, count);
  int listed = 0;
  // Any of a row's keys give a floor, and those that fit the list nearly always give a good one.
  for (int attempt = 0; (listed = list_keys(for_each, floor, keys)) > kKeyThreads; ++attempt) {
    floor = attempt < 2 ? quick_floor(keys[threadIdx.x], count)
                        : raise_floor(for_each, floor, top, count, CountsOne{});
  }
  // Ranking takes the square of their number.
  if (listed > kMostRanked) {
    own = listed_at(spread_index(), listed);
    listed = list_keys(OwnKey{own}, quick_floor(own, count), keys);
  }

  RankedKey ranked = {listed_at(threadIdx.x, listed)};
  if (ranked.key != kBanned)
    masses[threadIdx.x] = probability_mass(ranked_logit(ranked.key), ranked_logit(top));
  __syncthreads();
  if (ranked.key == kBanned) return ranked;
#pragma unroll 8
  for (int i = 0; i < listed; ++i) {
    const bool is_better = keys[i] > ranked.key;
    ranked.rank += is_better ? 1 : 0;
    ranked.mass_above += is_better ? masses[i] : 0;
  }
  if (ranked.rank >= count) ranked.key = kBanned;
  return ranked;
}

}  // namespace isobit::gpu
