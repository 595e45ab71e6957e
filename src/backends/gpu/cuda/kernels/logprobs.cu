// logprobs_of, with a block for each row.

#include "backends/gpu/cuda/kernels/best_keys.cuh"

namespace isobit::gpu {
namespace {

// Calls visit(id, logit) for this thread's share, with several loads on their way at once.
template <class Visit>
ISOBIT_DEVICE void for_each_logit(const float* logits, int count, const Visit& visit) {
  constexpr int kAtOnce = 16;
  int first = threadIdx.x;
  for (; first + (kAtOnce - 1) * kKeyThreads < count; first += kAtOnce * kKeyThreads) {
    float loaded[kAtOnce];
#pragma unroll
    for (int i = 0; i < kAtOnce; ++i) loaded[i] = logits[first + i * kKeyThreads];
#pragma unroll
    for (int i = 0; i < kAtOnce; ++i) visit(first + i * kKeyThreads, loaded[i]);
  }
#pragma unroll 4
  for (; first < count; first += kKeyThreads) visit(first, logits[first]);
}

__global__ void __launch_bounds__(kKeyThreads)
    logprobs_kernel(const __grid_constant__ LogprobArgs args) {
  __shared__ ChosenToken chosen;
  if (threadIdx.x == 0) chosen = args.rows[blockIdx.x];
  __syncthreads();
  const float* logits = args.logits + static_cast<size_t>(chosen.wanted_row) * args.vocabulary;
  Key own = kBanned;
  for_each_logit(logits, args.vocabulary,
                 [&](int id, float logit) { own = max(own, Key{rank_key(id, logit)}); });
  const Key top = across_block(own, Larger{});
  // Not the key's, which has lost the sign of a zero.
  const float top_logit = logits[ranked_id(top)];
  Key mass = 0;
  for_each_logit(logits, args.vocabulary,
                 [&](int /*id*/, float logit) { mass += probability_mass(logit, top_logit); });
  mass = across_block(mass, Plus{});

  TokenLogprob* out = args.out + blockIdx.x * (1 + args.top_count);
  const auto of = [&](Token token) {
    return TokenLogprob{token, logprob_of(logits[token], top_logit, mass)};
  };
  if (threadIdx.x == 0) out[0] = of(chosen.token);
  if (args.top_count == 0) return;
  const auto for_each_key = [&](Key floor, const auto& visit) {
    if (own < floor) return;
    for_each_logit(logits, args.vocabulary, [&](int id, float logit) {
      if (const Key key = rank_key(id, logit); key >= floor) visit(key);
    });
  };
  const RankedKey ranked = rank_best(for_each_key, own, top, args.top_count);
  if (ranked.key != kBanned) out[1 + ranked.rank] = of(static_cast<Token>(ranked_id(ranked.key)));
}

}  // namespace

void compute_logprobs(const Queue& queue, const LogprobArgs& args) {
  launch(queue.in_turn(), logprobs_kernel, args.count, kKeyThreads, {}, args);
}

}  // namespace isobit::gpu
