// Integer sums and maxima over a whole workgroup, all of whose invocations must call these.
#ifndef WORKGROUP_SUMS_GLSL
#define WORKGROUP_SUMS_GLSL

#include "lanes.glsl"

const int kSubgroups = int(gl_WorkGroupSize.x) / kSubgroupSize;

shared uvec2 of_subgroup[kSubgroups];

// Leaves in of_subgroup what the last invocation of each subgroup has.
void publish(uvec2 x) {
  barrier();
  if ((own_index() + 1) % kSubgroupSize == 0) of_subgroup[own_index() / kSubgroupSize] = x;
  barrier();
}

// Two sums: of the invocations before this one, and of all.
uvec2 sums_before(uvec2 own, out uvec2 total) {
  const uvec2 through_own = subgroupInclusiveAdd(own);
  publish(through_own);
  uvec4 sums = uvec4(0);
  for (int i = own_index() % kSubgroupSize; i < kSubgroups; i += kSubgroupSize)
    sums += uvec4(i < own_index() / kSubgroupSize ? of_subgroup[i] : uvec2(0), of_subgroup[i]);
  sums = subgroupAdd(sums);
  total = sums.zw;
  return sums.xy + through_own - own;
}

uint64_t shuffle_xor(uint64_t x, int mask) {
  return packUint2x32(uvec2(shuffle_xor(uint(x), mask), shuffle_xor(uint(x >> 32), mask)));
}
uint64_t within_subgroup(uint64_t x, int mask) {
  return packUint2x32(subgroupShuffleXor(unpackUint2x32(x), uint(mask)));
}
ACROSS_LANES(uint64_t, sum_across, WRAPPING_SUM)
ACROSS_LANES(uint64_t, largest_across, max)

#define ACROSS_WORKGROUP(name, across, combine)                                   \
  uint64_t name(uint64_t x) {                                                     \
    publish(unpackUint2x32(across(x, kSubgroupSize)));                            \
    x = 0;                                                                        \
    for (int i = own_index() % kSubgroupSize; i < kSubgroups; i += kSubgroupSize) \
      x = combine(x, packUint2x32(of_subgroup[i]));                               \
    return across(x, kSubgroupSize);                                              \
  }
ACROSS_WORKGROUP(sum_in_workgroup, sum_across, WRAPPING_SUM)
ACROSS_WORKGROUP(largest_in_workgroup, largest_across, max)

#endif
