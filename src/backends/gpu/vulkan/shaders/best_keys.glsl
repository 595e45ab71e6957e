// How a workgroup finds the best of a row's rank keys. The row is in as many parts as there are
// invocations, and each knows the best key of its own, so that most parts are never read again.
#ifndef BEST_KEYS_GLSL
#define BEST_KEYS_GLSL

#include "sampling.glsl"
#include "workgroup_sums.glsl"

const int kThreads = int(gl_WorkGroupSize.x);
// Below the key of every token that may be drawn.
const uint64_t kBanned = 0;

// The shader defines these. A part has 2^part_bits() keys.
int part_bits();
uint64_t key_of(int part, int index);

shared int live_parts[kThreads];
shared int live_count;

// Returns how many keys live_key has, which include all from `floor` up.
int list_live_parts(uint64_t own_best, uint64_t floor) {
  barrier();
  if (own_index() == 0) live_count = 0;
  barrier();
  if (own_best >= floor) live_parts[atomicAdd(live_count, 1)] = own_index();
  barrier();
  return live_count << part_bits();
}

uint64_t live_key(int index) {
  return key_of(live_parts[index >> part_bits()], index & ((1 << part_bits()) - 1));
}

// What raise_floor counts.
const int kBestOfParts = 0;  // a cheap first floor, which may keep more than it must
const int kKeys = 1;
const int kMasses = 2;

shared uint bucket_counts[kThreads];
shared uvec2 bucket_masses[kThreads];
shared uint64_t still_wanted;
shared int found_bucket;
shared bool is_found;

void add_to_bucket(int bucket, uint64_t key, bool by_mass, float top_logit) {
  atomicAdd(bucket_counts[bucket], 1u);
  if (!by_mass) return;
  const uvec2 mass = unpackUint2x32(probability_mass(ranked_logit(key), top_logit));
  const uint high = mass.y + uint(atomicAdd(bucket_masses[bucket].x, mass.x) > ~mass.x);
  if (high != 0u) atomicAdd(bucket_masses[bucket].y, high);
}

// The floor that keeps the best `count` of the keys from `floor` to `top`, or the fewest that hold
// `share` of their mass. Each pass sorts a range into buckets, and goes on with one of them.
uint64_t raise_floor(int counted, uint64_t own_best, uint64_t floor, uint64_t top, int count,
                     float share) {
  const int kLowBits = 22;  // whose sum over the buckets fits a word
  const bool by_mass = counted == kMasses;
  uint64_t wanted = by_mass ? 0ul : uint64_t(count);
  for (uint64_t ceiling = top;;) {
    const int shift = max(top_bit(ceiling - floor | 1u) + 1 - findMSB(kThreads), 0);
    bucket_counts[own_index()] = 0;
    bucket_masses[own_index()] = uvec2(0);
    const int live = list_live_parts(own_best, floor);
    for (int i = own_index(); i < (counted == kBestOfParts ? kThreads : live); i += kThreads) {
      const uint64_t key = counted == kBestOfParts ? own_best : live_key(i);
      if (key >= floor && key <= ceiling)
        add_to_bucket(int(ceiling - key >> shift), key, by_mass, ranked_logit(top));
    }
    barrier();

    const uint keys = bucket_counts[own_index()];
    const uint64_t own = by_mass ? packUint2x32(bucket_masses[own_index()]) : uint64_t(keys);
    uvec2 sums;
    const uvec2 earlier = sums_before(uvec2(own & (1u << kLowBits) - 1u, own >> kLowBits), sums);
    const uint64_t before = earlier.x + (uint64_t(earlier.y) << kLowBits);
    const uint64_t total = sums.x + (uint64_t(sums.y) << kLowBits);
    if (wanted == 0) wanted = max(share_of_mass(total, share), 1ul);
    if (total < wanted) return floor;
    if (before < wanted && before + own >= wanted) {
      found_bucket = own_index();
      still_wanted = wanted - before;
      is_found = keys == 1u || !by_mass && before + own == wanted ||
                 counted == kBestOfParts && keys <= 8u;
    }
    barrier();
    wanted = still_wanted;
    ceiling -= uint64_t(found_bucket) << shift;
    floor = ceiling - min(ceiling - floor, (1ul << shift) - 1u);
    if (is_found) return floor;
  }
}

#endif
