// Choosing each row's experts, and grouping rows by their choices.

#include "backends/gpu/cuda/kernels/routing.cuh"

namespace isobit::gpu {
namespace {

constexpr int kGroupThreads = kMaxExperts;

constexpr int kRouteWarps = 4;

// A warp takes a row.
__global__ void __launch_bounds__(kRouteWarps* kWarp)
    route_kernel(const __grid_constant__ call::Route call) {
  let_next_kernel_start();
  const int row = blockIdx.x * kRouteWarps + warp_index();
  if (row >= call.rows.header->count) return;
  wait_for_inputs();
  store_route(call, row,
              call.experts <= RouteArgs::kMostInMatMul
                  ? rank_few_experts(call, row)
                  : rank_experts<kMaxExperts / kWarp>(call, row));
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
  launch(queue, route_kernel, divide_up(call.rows.count, kRouteWarps), kRouteWarps * kWarp, {},
         call);
}

void enqueue(const Queue& queue, const call::GroupByExpert& call) {
  const auto& [rows, routing] = call;
  launch(queue, group_kernel, divide_up(rows.count * routing.chosen, kGroupThreads), kGroupThreads,
         {}, rows, routing, most_expert_blocks(rows.count, routing));
}

}  // namespace isobit::gpu
