// logprobs_of, with a workgroup for each row.
#version 460
#extension GL_GOOGLE_include_directive : require
#include "prelude.glsl"

layout(local_size_x = 256, local_size_x_id = 0) in;

#include "best_keys.glsl"
#include "memory.glsl"

#include "logprobs_args.h"
ARGUMENTS(LogprobShaderArgs);

Address logits;
shared uint64_t best[kThreads];
shared int best_count;

float logit_at(int id) { return ReadFloats(logits).at[min(id, args.vocabulary - 1)]; }
uint64_t key_at(int id, float logit) { return id < args.vocabulary ? rank_key(id, logit) : kBanned; }

// Parts interleave, so that neighbours read together.
int part_bits() { return findMSB((args.vocabulary - 1) / kThreads) + 1; }
uint64_t key_of(int part, int index) {
  return key_at(part + index * kThreads, logit_at(part + index * kThreads));
}

// So many loads are on their way at once.
const int kBatch = kFmaIsFused ? 8 : 1;
#define FOR_EACH_OWN_LOGIT(statement)                                                       \
  for (int first = own_index(); first < args.vocabulary; first += kBatch * kThreads) {      \
    float loaded[kBatch];                                                                   \
    [[unroll]] for (int i = 0; i < kBatch; ++i) loaded[i] = logit_at(first + i * kThreads); \
    [[unroll]] for (int i = 0; i < kBatch; ++i) {                                           \
      const int id = first + i * kThreads;                                                  \
      const float logit = loaded[i];                                                        \
      statement;                                                                            \
    }                                                                                       \
  }

void give(int place, int token, float top_logit, float log_of_sum) {
  const float logprob = minus(minus(logit_at(token), top_logit), log_of_sum);
  const int at = 2 * (int(gl_WorkGroupID.x) * (1 + args.top_count) + place);
  Ints(args.logprobs).at[at] = token;
  Floats(args.logprobs).at[at + 1] = logprob;
}

void main() {
  logits = row_at(args.logits, ReadInts(args.chosen).at[2 * gl_WorkGroupID.x], args.vocabulary);
  const int chosen = ReadInts(args.chosen).at[2 * gl_WorkGroupID.x + 1];
  if (own_index() == 0) best_count = 0;
  uint64_t own_best = kBanned;
  FOR_EACH_OWN_LOGIT(own_best = max(own_best, key_at(id, logit)))
  const uint64_t top = largest_in_workgroup(own_best);
  // Not the key's, which has lost the sign of a zero.
  const float top_logit = logit_at(ranked_id(top));
  uint64_t mass = 0;
  FOR_EACH_OWN_LOGIT(mass += id < args.vocabulary ? probability_mass(logit, top_logit) : 0ul)
  const float log_of_sum = log_of_mass(sum_in_workgroup(mass));
  if (own_index() == 0) give(0, chosen, top_logit, log_of_sum);
  if (args.top_count == 0) return;

  uint64_t floor = kBanned + 1;
  [[dont_unroll]] for (int counted = kBestOfParts; counted <= kKeys; ++counted) {
    floor = raise_floor(counted, own_best, floor, top, args.top_count, 1.0);
  }
  const int live = list_live_parts(own_best, floor);
  for (int i = own_index(); i < live; i += kThreads) {
    const uint64_t key = live_key(i);
    if (key >= floor) best[atomicAdd(best_count, 1)] = key;
  }
  barrier();
  if (own_index() >= args.top_count) return;
  int rank = 0;
  for (int i = 0; i < args.top_count; ++i) rank += int(best[i] > best[own_index()]);
  give(1 + rank, ranked_id(best[own_index()]), top_logit, log_of_sum);
}
