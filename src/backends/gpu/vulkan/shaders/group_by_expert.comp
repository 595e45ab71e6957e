// Gives each pair its place. Every workgroup counts all the pairs, so that none waits for another.
// The order within an expert is left to chance, since no result depends on it.
#version 460
#extension GL_GOOGLE_include_directive : require
#include "prelude.glsl"

layout(local_size_x = 256) in;

#include "step.glsl"
#include "workgroup_sums.glsl"

#include "group_by_expert_args.h"
ARGUMENTS(GroupShaderArgs);

shared int counts[kMaxExperts];
shared int next_places[kMaxExperts];  // at first, the count of earlier workgroups' pairs

int expert_of(int pair) {
  return int(ReadFloats(args.routes).at[pair + int(uint(pair) / uint(args.chosen)) * args.chosen]);
}

void count_pairs(int pairs, int own_pair) {
  const int kBatch = 8;
  for (int first = own_index(); first < pairs; first += kBatch * kGroupThreads) {
    int experts[kBatch];
    [[unroll]] for (int i = 0; i < kBatch; ++i) {
      experts[i] = expert_of(min(first + i * kGroupThreads, pairs - 1));
    }
    [[unroll]] for (int i = 0; i < kBatch; ++i) {
      const int pair = first + i * kGroupThreads;
      if (pair < pairs) atomicAdd(counts[experts[i]], 1);
      if (pair < min(pairs, own_pair)) atomicAdd(next_places[experts[i]], 1);
    }
  }
}

void main() {
  const int workgroup = int(gl_WorkGroupID.x);
  const int pairs = row_count(args.rows) * args.chosen;
  const int own_pair = workgroup * kGroupThreads + own_index();
  const int own_expert = own_pair < pairs ? expert_of(own_pair) : 0;
  for (int expert = own_index(); expert < args.experts; expert += kGroupThreads)
    counts[expert] = next_places[expert] = 0;
  barrier();
  count_pairs(pairs, own_pair);
  barrier();

  // The workgroups share the writing of each expert's blocks and padding.
  const int size = args.block_places;
  ivec2 used = ivec2(0);  // blocks, and places without their padding
  for (int start = 0; start < args.experts; start += kGroupThreads) {
    const int expert = start + own_index();
    const int count = expert < args.experts ? counts[expert] : 0;
    const int blocks = (count + size - 1) / size;
    uvec2 total;
    const ivec2 before = used + ivec2(sums_before(uvec2(blocks, count), total));
    used += ivec2(total);
    const int first = args.padded != 0 ? before.x * size : before.y;
    if (count > 0) next_places[expert] += first;
    for (int i = workgroup; i < blocks; i += args.workgroups) {
      Int4s(args.blocks).at[before.x + i] =
          ivec4(expert, first + i * size, min(size, count - i * size), 0);
    }
    for (int i = count + workgroup; args.padded != 0 && i < blocks * size; i += args.workgroups)
      Ints(args.pairs).at[first + i] = -1;
  }
  barrier();

  if (own_pair < pairs) {
    const int place = atomicAdd(next_places[own_expert], 1);
    Ints(args.places).at[own_pair] = place;
    Ints(args.pairs).at[place] = own_pair;
  }
  if (own_pair == 0) Ints(args.block_count).at[0] = used.x;
  const int stride = args.workgroups * kGroupThreads;
  for (int i = used.x + own_pair; i < args.most_blocks; i += stride)
    Int4s(args.blocks).at[i] = ivec4(0);
  if (args.padded == 0) return;
  for (int i = used.x * size + own_pair; i < args.most_blocks * size; i += stride)
    Ints(args.pairs).at[i] = -1;
}
