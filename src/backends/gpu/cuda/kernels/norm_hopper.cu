// The RMS norm of few rows on sm_90a, which is all latency. A cluster takes a row, and each of its
// blocks the elements of 32 lanes, so a thread reads once. The blocks are small enough to wait
// beside two of a matmul's.

#include "backends/gpu/cuda/kernels/long_tiles.cuh"
#include "backends/gpu/cuda/kernels/row_output.cuh"
#include "backends/gpu/cuda/kernels/warp_groups.cuh"

namespace isobit::gpu {
namespace {

constexpr int kRowBlocks = kSquareLanes / kWarp;
constexpr int kGroupThreads = kGroupSize / 4;
constexpr int kMostThreads = 256;
constexpr int kMostRows = 64;
// This holds a thread to 32 registers. Most other cards cannot have so many threads.
#ifdef __CUDA_ARCH_FEAT_SM90_ALL
constexpr int kResidentBlocks = 8;
#else
constexpr int kResidentBlocks = 2;
#endif

template <bool kMixes>
__global__ void __launch_bounds__(kMostThreads, kResidentBlocks / (kMixes ? 2 : 1))
    cluster_norm_kernel(const __grid_constant__ call::RmsNorm args) {
#ifdef __CUDA_ARCH_FEAT_SM90_ALL
  __shared__ float4 values[kMostThreads];
  __shared__ float lane_sums[kRowBlocks][kWarp];
  __shared__ uint64_t barrier;
  let_next_kernel_start();
  const int row = blockIdx.y;
  if (row >= args.rows.header->count) return;
  const PhaseBarrier landed = {shared_address(&barrier)};
  if (threadIdx.x == 0) {
    landed.start(1);
    landed.announce(sizeof lane_sums);
  }
  const int at = threadIdx.x / kGroupThreads * kSquareLanes + blockIdx.x * kGroupSize +
                 threadIdx.x % kGroupThreads * 4;
  const bool inside = at < args.width;
  const int index = row * args.width + at;
  const auto read = [&](const float* from) {
    return inside ? *reinterpret_cast<const float4*>(from) : float4{};
  };
  const float4 gain = read(args.gain + at);
  arrive_in_cluster();
  await_cluster();
  wait_for_inputs();

  float4 x = read(args.a + index);
  if constexpr (kMixes) {
    const call::MixExperts& mix = args.mix;
    if (inside) {
      const float4 mixed = mix_four(mix.a, mix.b, mix.chosen, args.width & ~3, row, at);
      *reinterpret_cast<float4*>(mix.out.rows.floats + index) = mixed;
      x = map_four(x, mixed, Plus{});
    }
  } else if (args.b != nullptr) {
    x = map_four(x, read(args.b + index), Plus{});
  }
  values[threadIdx.x] = x;
  __syncthreads();
  if (warp_index() == 0) {
    float squares = 0;
#pragma unroll 1
    for (int warp = 0; warp < blockDim.x / kWarp; ++warp) {
#pragma unroll
      for (int i = 0; i < 4; ++i) {
        const float value = (&values[warp * kWarp].x)[i * kWarp + lane_index()];
        squares = fused(value, value, squares);
      }
    }
#pragma unroll
    for (int rank = 0; rank < kRowBlocks; ++rank)
      store_in_block(rank, &lane_sums[blockIdx.x][lane_index()], squares, landed);
  }
  if (inside && args.b != nullptr) *reinterpret_cast<float4*>(args.sum + index) = x;
  landed.await(0);
  float lanes[kRowBlocks];
#pragma unroll
  for (int i = 0; i < kRowBlocks; ++i) lanes[i] = lane_sums[i][lane_index()];
  const float factor = rms_factor(sum_square_lanes(lanes), args.width, args.epsilon);
  if (!inside) return;
  store_output(args.out, row, at, args.width & ~3,
               map_four(x, gain, [&](float a, float g) { return a * factor * g; }));
#endif
}

}  // namespace

bool normalize_in_clusters(const Queue& queue, const call::RmsNorm& call) {
  const int threads = round_up(divide_up(call.width, kSquareLanes) * kGroupThreads, kWarp);
  if (call.rows.count > kMostRows || call.width % 4 != 0 || threads > kMostThreads ||
      !has_warp_groups())
    return false;
  launch(queue.in_clusters(kRowBlocks),
         call.mix.may_wait ? cluster_norm_kernel<true> : cluster_norm_kernel<false>,
         dim3(kRowBlocks, call.rows.count), threads, {}, call);
  return true;
}

}  // namespace isobit::gpu
