// Choosing each row's experts, and grouping rows by their choices.

#include "backends/gpu/cuda/kernels/common.cuh"
#include "numerics/experts.h"

namespace isobit::gpu {
namespace {

constexpr int kGroupThreads = kMaxExperts;

// route_row. A block takes a row, and a thread counts the experts that beat its own.
__global__ void __launch_bounds__(kMaxExperts)
    route_kernel(Rows rows, const float* logits, int experts, int chosen, const float* gains,
                 float* out) {
  __shared__ float4 all[kMaxExperts / 4];
  __shared__ int warp_counts[kMaxExperts / kWarp];
  __shared__ float masses[kMaxChosenExperts];
  __shared__ float top;
  let_next_kernel_start();
  const size_t row = blockIdx.x;
  if (row >= rows.header->count) return;
  const int expert = threadIdx.x;
  const bool real = expert < experts;
  const float gain = real && gains != nullptr ? gains[expert] : 1.0f;
  wait_for_inputs();
  const float logit = real ? logits[row * experts + expert] : -infinity();
  reinterpret_cast<float*>(all)[expert] = logit;
  const bool finite = __syncthreads_and(!real || is_finite(logit));

  int rank = 0;
#pragma unroll 8
  for (int first = 0; first < blockDim.x; first += 4) {
    const float4 others = all[first / 4];
#pragma unroll
    for (int i = 0; i < 4; ++i)
      rank += first + i < expert ? part(others, i) >= logit : part(others, i) > logit;
  }
  if (!finite) rank = expert;
  const unsigned winners = __ballot_sync(kAllLanes, rank < chosen);
  if (lane_index() == 0) warp_counts[warp_index()] = __popc(winners);
  if (rank == 0) top = logit;
  __syncthreads();
  int slot = __popc(winners & ((1u << lane_index()) - 1));
  for (int warp = 0; warp < warp_index(); ++warp) slot += warp_counts[warp];
  if (rank < chosen) masses[slot] = expert_mass(logit, top);
  __syncthreads();
  if (rank >= chosen) return;
  float sum = 0;
  for (int i = 0; i < chosen; ++i) sum += masses[i];
  out[2 * row * chosen + slot] = static_cast<float>(expert);
  out[(2 * row + 1) * chosen + slot] = finite ? masses[slot] / sum * gain : quiet_nan();
}

// Of the block's threads before this one. Also gives the sum of all.
ISOBIT_DEVICE int sum_before(int own, int (&warp_sums)[kGroupThreads / kWarp], int& total) {
  const auto through_lane = [](int x) {
    for (int by = 1; by < kWarp; by *= 2) {
      const int earlier = __shfl_sync(kAllLanes, x, max(lane_index() - by, 0));
      x += lane_index() >= by ? earlier : 0;
    }
    return x;
  };
  const int in_warp = through_lane(own);
  if (lane_index() == kWarp - 1) warp_sums[warp_index()] = in_warp;
  __syncthreads();
  const int warps = through_lane(warp_sums[lane_index()]);
  total = __shfl_sync(kAllLanes, warps, kWarp - 1);
  return __shfl_sync(kAllLanes, warps, warp_index()) - warp_sums[warp_index()] + in_warp - own;
}

// A thread places one pair. Each block counts them all, so none waits for another. The order within
// an expert is left to chance, since no result depends on it.
__global__ void __launch_bounds__(kGroupThreads)
    group_kernel(Rows rows, ExpertRouting routing, int most_blocks) {
  __shared__ int earlier[kMaxExperts];  // then, the first place of this block's pairs
  __shared__ int counts[kMaxExperts];   // of this block's pairs, and later ones
  __shared__ int warp_sums[2][kGroupThreads / kWarp];
  let_next_kernel_start();
  const ExpertGroups& groups = routing.groups;
  const int pairs = rows.header->count * routing.chosen;
  const int own = threadIdx.x;
  const int own_pair = blockIdx.x * kGroupThreads + own;
  earlier[own] = counts[own] = 0;
  __syncthreads();
  wait_for_inputs();
  const int own_expert = own_pair < pairs ? expert_of(routing, own_pair) : 0;
  const int rank = own_pair < pairs ? atomicAdd(&counts[own_expert], 1) : 0;
  __syncthreads();
  constexpr int kBatch = 8;
  for (int first = own; gridDim.x > 1 && first < pairs; first += kBatch * kGroupThreads) {
    int experts[kBatch];
#pragma unroll
    for (int i = 0; i < kBatch; ++i)
      experts[i] = expert_of(routing, min(first + i * kGroupThreads, pairs - 1));
#pragma unroll
    for (int i = 0; i < kBatch; ++i) {
      const int pair = first + i * kGroupThreads;
      if (pair < pairs && pair != own_pair)
        atomicAdd(&(pair < own_pair ? earlier : counts)[experts[i]], 1);
    }
  }
  __syncthreads();

  const int size = groups.block_places;
  const int count = earlier[own] + counts[own];
  int blocks = 0;
  int places = 0;
  const int first_block = sum_before(divide_up(count, size), warp_sums[0], blocks);
  const int first = groups.padded ? first_block * size : sum_before(count, warp_sums[1], places);
  earlier[own] += first;
  __syncthreads();
  if (own_pair < pairs) {
    groups.places[own_pair] = earlier[own_expert] + rank;
    groups.pairs[earlier[own_expert] + rank] = own_pair;
  }

  // The blocks share what is left.
  for (int i = blockIdx.x; i * size < count; i += gridDim.x)
    groups.blocks[first_block + i] = {own, first + i * size, min(size, count - i * size)};
  for (int i = blocks + own_pair; i < most_blocks; i += gridDim.x * kGroupThreads)
    groups.blocks[i] = {};
  if (own_pair == 0) *groups.block_count = blocks;
  if (!groups.padded) return;
  for (int i = count + blockIdx.x; i < round_up(count, size); i += gridDim.x)
    groups.pairs[first + i] = -1;
  for (int i = blocks * size + own_pair; i < most_blocks * size; i += gridDim.x * kGroupThreads)
    groups.pairs[i] = -1;
}

}  // namespace

void enqueue(const Queue& queue, const call::Route& call) {
  const auto& [rows, logits, experts, chosen, gains, out] = call;
  launch(queue, route_kernel, rows.count, round_up(experts, kWarp), {}, rows, logits, experts,
         chosen, gains, out);
}

void enqueue(const Queue& queue, const call::GroupByExpert& call) {
  const auto& [rows, routing] = call;
  launch(queue, group_kernel, divide_up(rows.count * routing.chosen, kGroupThreads), kGroupThreads,
         {}, rows, routing, most_expert_blocks(rows.count, routing));
}

}  // namespace isobit::gpu
