// The matmuls of r8 and q16 on Hopper, at every number of columns. A block stays on its
// multiprocessor and takes one tile after another. One warp copies weights into a ring of stages,
// another copies columns, and one or two warp groups multiply them. The weights need not wait for
// the kernels before, so in decoding the ring fills while those run.

#include "backends/gpu/cuda/kernels/four_floats.cuh"
#include "backends/gpu/cuda/kernels/long_ring.cuh"

namespace isobit::gpu {
namespace {

using namespace long_sums;

constexpr int kCopyWarps = 2;
constexpr int kMostThreads = (kMostGroups * kGroupWarps + kCopyWarps) * kWarp;

#ifdef __CUDA_ARCH_FEAT_SM90_ALL

// With the narrowest product, from kWidth on, that holds `columns`.
template <int kWidest, int kWidth = kTileColumns>
ISOBIT_DEVICE void multiply_steps(const Pipeline& pipeline, RingCursor& ring, int steps, int group,
                                  int columns, GroupSums& sums) {
  if constexpr (kWidth < kWidest) {
    if (columns > kWidth) {
      return multiply_steps<kWidest, product_width(kWidth + 1)>(pipeline, ring, steps, group,
                                                                columns, sums);
    }
  }
  const int lines_at = group * kGroupLines * kLineVectors;
  const int columns_at = pipeline.lines() * kLineVectors;
  int left = steps;
  do {
    unsigned vector = vector_number(ring.address());
    ring.await_filled();
    start_step_product<kWidth>(sums, vector + lines_at, vector + columns_at, left < steps);
    await_earlier_products();
    if (left < steps) ring.release_previous();
#pragma unroll 1
    for (int more = min(pipeline.stage_steps, left) - 1; more > 0; --more) {
      vector += static_cast<unsigned>(pipeline.step_bytes) / kVectorBytes;
      start_step_product<kWidth>(sums, vector + lines_at, vector + columns_at, true);
    }
    ring.advance();
  } while ((left -= pipeline.stage_steps) > 0);
  await_products(sums);
  ring.release_previous();
}

// The first group has the gates and the second what they multiply. Each finishes half the strips,
// in a loop, since unrolled it would not fit the instruction cache.
template <bool kWide>
ISOBIT_DEVICE void store_gated(const ProductWriter& writer, const GroupSums& sums,
                               const ColumnTarget* targets, int columns, int group,
                               Passed& passed) {
  constexpr Activation kKind = Activation::silu;
  const int own = threadIdx.x % (kGroupWarps * kWarp);
#pragma unroll 1
  for (int first = 0; first * kTileColumns < columns; first += Passed::kStrips) {
    sync_two_warp_groups();
    if (first == 0) passed.factors[group][own] = writer.factors();
#pragma unroll
    for (int strip = 0; strip < kWidestLongTile / kTileColumns; strip += Passed::kStrips) {
      if (strip != first) continue;
#pragma unroll
      for (int i = 0; i < Passed::kStrips; ++i)
        store_shared(passed.sums[i][group][own], sums[strip + i]);
    }
    sync_two_warp_groups();
#pragma unroll 1
    for (int i = group; i < Passed::kStrips; i += kMostGroups) {
      const ColumnTarget even = targets[(first + i) * kTileColumns];
      const ColumnTarget odd = targets[(first + i) * kTileColumns + 1];
      const float4 gates =
          scale_sums(passed.sums[i][0][own], passed.factors[0][own], even, odd, kWide);
      const float4 ups =
          scale_sums(passed.sums[i][1][own], passed.factors[1][own], even, odd, kWide);
      writer.store<true>(
          kWide ? float4{activate<kKind>(gates.x, ups.x)} : activate_four<kKind>(gates, ups), even,
          odd, kWide);
    }
  }
}

template <bool kWide, int kWidest>
ISOBIT_DEVICE void multiply_tiles(const call::MultiplyLong& args, const Pipeline& pipeline,
                                  RingCursor ring, int warp, Passed& passed) {
  constexpr int kThreads = kGroupWarps * kWarp;
  constexpr int kOwnTargets = divide_up(kWidest, kThreads);
  __shared__ __align__(16) ColumnTarget group_targets[kMostGroups][kOwnTargets * kThreads];
  const int group = warp / kGroupWarps;
  ColumnTarget* targets = group_targets[group];
  const bool gates = kWidest > kLightWidth && pipeline.gates;
  GroupSums sums = {};
  for_each_tile(
      args, pipeline,
      [&](const LongTile& tile) __attribute__((always_inline)) {
        // What the stores need is on its way while the products run.
        ProductWriter writer(tile, (gates ? warp % kGroupWarps : warp) * kTileRows, kWide);
        const int skipped = tile.run.first % kSwizzleLines;
        const int columns = skipped + tile.run.count;
        wait_for_inputs();
        ColumnTarget own[kOwnTargets];
#pragma unroll
        for (int i = 0; i < kOwnTargets; ++i)
          own[i] = target_of(args, tile.run, i * kThreads + threadIdx.x % kThreads - skipped);

        multiply_steps<kWidest>(pipeline, ring, args.codes.steps, group, columns, sums);

        sync_warp_group(group);
#pragma unroll
        for (int i = 0; i < kOwnTargets; ++i)
          targets[i * kThreads + threadIdx.x % kThreads] = own[i];
        sync_warp_group(group);
        const ColumnTarget* two = targets + lane_index() % 4 * 2;
        const auto store_by = [&](const auto& store) __attribute__((always_inline)) {
          constexpr int kBatch = 4;
#pragma unroll
          for (int strip = 0; strip < kWidest / kTileColumns; ++strip) {
            if (strip % kBatch == 0 && strip * kTileColumns >= columns) break;
            store(sums[strip], two[strip * kTileColumns], two[strip * kTileColumns + 1]);
          }
        };
        if (!kWide && !writer.has_whole_pairs()) {
          store_by([&](auto... strip) { writer.store<false>(strip..., kWide); });
        } else if (!gates || args.parts_are_read) {
          store_by([&](auto... strip) { writer.store<true>(strip..., kWide); });
        }
        if (gates) {
          writer.redirect(args.parts[group].out, args.activated);
          store_gated<kWide>(writer, sums, two, columns, group, passed);
        }
      },
      gates ? group : 0);
}

#endif

template <bool kWide, int kWidest>
__global__ void __launch_bounds__(kMostThreads, kWidest > kLightWidth ? 1 : 2)
    hopper_long_kernel(const __grid_constant__ call::MultiplyLong args,
                       const __grid_constant__ Pipeline pipeline) {
#ifdef __CUDA_ARCH_FEAT_SM90_ALL
  extern __shared__ uint4 shared[];
  __shared__ uint64_t barriers[2 * kMostStages];
  __shared__ bool has_inputs;
  let_next_kernel_start();
  const int multipliers = pipeline.groups() * kGroupWarps;
  const RingCursor ring(
      pipeline, uniform(shared_address(barriers)),
      uniform(round_up<unsigned>(shared_address(shared) + pipeline.passed_bytes(), kPatternBytes)));
  if (threadIdx.x == 0) has_inputs = args.routing.routes != nullptr;
  if (threadIdx.x < pipeline.stages) {
    ring.filled(threadIdx.x).start(kCopyWarps);
    ring.emptied(threadIdx.x).start(multipliers * pipeline.cluster);
  }
  if (pipeline.cluster > 1) {
    arrive_in_cluster();
    await_cluster();
  } else {
    __syncthreads();
  }

  const int warp = uniform(warp_index());
  if (warp < multipliers) {
    multiply_tiles<kWide, kWidest>(args, pipeline, ring, warp, *reinterpret_cast<Passed*>(shared));
  } else if (is_elected()) {
    warp == multipliers ? copy_weights(args, pipeline, ring, has_inputs)
                        : copy_columns(args, pipeline, ring, has_inputs);
  }
  // The other blocks may still be releasing this one's stages. Its stores need not have landed.
  if (pipeline.cluster > 1) {
    asm volatile("barrier.cluster.arrive.relaxed; barrier.cluster.wait;" ::: "memory");
  }
#endif
}

}  // namespace

// Only code for sm_90a declares shared memory.
bool has_warp_groups() {
  cudaFuncAttributes compiled{};
  check(cudaFuncGetAttributes(&compiled, hopper_long_kernel<false, kLightWidth>),
        "loading a kernel");
  return compiled.sharedSizeBytes > 0;
}

void multiply_long_by_warp_groups(const Queue& queue, const call::MultiplyLong& args) {
  const Pipeline pipeline = plan_pipeline(queue, args);
  const bool light = pipeline.light;
  const auto kernel = args.codes.wide ? (light ? hopper_long_kernel<true, kLightWidth>
                                               : hopper_long_kernel<true, kWidestLongTile>)
                                      : (light ? hopper_long_kernel<false, kLightWidth>
                                               : hopper_long_kernel<false, kWidestLongTile>);
  launch(queue.in_clusters(pipeline.cluster), kernel, pipeline.blocks,
         (pipeline.groups() * kGroupWarps + kCopyWarps) * kWarp,
         SharedBytes::on_sm_90<kMostSharedBytes>(pipeline.shared_bytes), args, pipeline);
}

}  // namespace isobit::gpu
