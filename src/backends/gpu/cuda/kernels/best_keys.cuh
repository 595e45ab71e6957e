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

// Gives each of the best `count` keys, at most kMostRanked, to one thread. `own` is the best of
// those that this thread has seen, where each key was seen by at most one.
template <class ForEach>
ISOBIT_DEVICE RankedKey rank_best(const ForEach& for_each, Key own, Key top, int count) {
  constexpr int kRankers = 4;  // threads for each key
  constexpr int kRoom = kKeyThreads / kRankers;
  __shared__ Key keys[kRoom];
  __shared__ Key masses[kRoom];
  __shared__ int next_place;
  Key floor = kBanned;
  int listed = 0;
  for (int attempt = 0; attempt == 0 || listed > kRoom; ++attempt) {
    __syncthreads();
    if (threadIdx.x == 0) next_place = 0;
    floor = attempt < 2 ? max(floor, quick_floor(own, count))
                        : raise_floor(for_each, floor, top, count, CountsOne{});
    own = kBanned;
    for_each(floor, [&](Key key) {
      own = max(own, key);
      const int place = atomicAdd(&next_place, 1);
      if (place >= kRoom) return;
      keys[place] = key;
      masses[place] = probability_mass(ranked_logit(key), ranked_logit(top));
    });
    __syncthreads();
    listed = next_place;
  }

  const int place = threadIdx.x / kRankers;
  RankedKey ranked = {place < listed ? keys[place] : kBanned};
  for (int i = threadIdx.x % kRankers; place < listed && i < listed; i += kRankers) {
    if (keys[i] <= ranked.key) continue;
    ++ranked.rank;
    ranked.mass_above += masses[i];
  }
  ranked.rank = across_lanes<1, kRankers / 2>(ranked.rank, Plus{});
  ranked.mass_above = across_lanes<1, kRankers / 2>(ranked.mass_above, Plus{});
  if (threadIdx.x % kRankers != 0 || ranked.rank >= count) ranked.key = kBanned;
  return ranked;
}

}  // namespace isobit::gpu
