// Hashes each part of a row and finds its best token, so that a draw can pass over most parts.
#version 460
#extension GL_GOOGLE_include_directive : require
#include "prelude.glsl"

layout(local_size_x = 128) in;

#include "adjusted_logits.glsl"
#include "workgroup_sums.glsl"

const int kEach = kPartLogits / kScanLanes;

void main() {
  if (own_row() >= row_count(args.rows)) return;
  const int part = (int(gl_WorkGroupID.y) * kScanThreads + own_index()) / kScanLanes;
  const int first = part * kPartLogits + own_index() % kScanLanes;
  float logits[kEach];
  [[unroll]] for (int i = 0; i < kEach; ++i) logits[i] = logit_at(first + i * kScanLanes);
  uint64_t best = 0;
  uint64_t hash = 0;
  [[unroll]] for (int i = 0; i < kEach; ++i) {
    const int id = first + i * kScanLanes;
    const uint64_t key = is_finite(logits[i]) ? rank_key(id, logits[i]) : kNotFinite;
    best = max(best, id < args.vocabulary ? key : 0ul);
    hash += id < args.vocabulary ? logit_hash(id, logits[i]) : 0ul;
  }
  if (adjusts_before(adjustment_from(first), (part + 1) * kPartLogits)) {
    best = 0;
    [[dont_unroll]] for (int i = 0; i < kEach; ++i) {
      best = max(best, adjusted_key(first + i * kScanLanes));
    }
  }
  const u64vec2 found = u64vec2(largest_across(best, kScanLanes), sum_across(hash, kScanLanes));
  if (own_index() % kScanLanes == 0 && part < args.part_count)
    Parts(args.parts).at[own_row() * args.part_count + part] = found;
}
