// The experts' matmul for a few pairs each, where reading the weights is what takes the time. A
// warp streams two tiles of one expert through a ring in shared memory. The block gathers its
// columns from rows that lie in their own order, and may activate its products.
//
// Applying the scales costs more than the products, and most experts have at most four pairs. So a
// product's eight columns are the same four twice over, and lane 4g + t keeps only tile t / 2's.

#include <numeric>

#include "backends/gpu/cuda/kernels/expert_tiles.cuh"
#include "backends/gpu/cuda/kernels/prefetching.cuh"

namespace isobit::gpu {
namespace {

using Args = call::MultiplyExperts;

constexpr int kMostWarps = 4;
constexpr int kWarpTiles = 2;
constexpr int kQuad = kTileColumns / kWarpTiles;
constexpr int kQuads = Args::kMostColumns / kQuad;
constexpr size_t kQuadBytes = kWarp * sizeof(float4);
constexpr size_t kMostWindowBytes = 10 << 10;
constexpr size_t kMostFetchedBytes = 32 << 20;

// Some steps of a block's columns in shared memory, as [step][tile of columns].
struct Window {
  int steps;
  int tiles;
};

template <class Format>
union Ring {
  // Copies are much faster if they keep a step's alignment.
  struct alignas(128) Stage {
    StepVectors<Format> steps[kWarpTiles];
    StepScales scales[kWarpTiles];  // of this step, if it is even, and the next
  };
  static constexpr int kStages = sizeof(Stage) > 4096 ? 2 : sizeof(Stage) > 2048 ? 3 : 4;

  Stage stages[kStages];
  float products[Args::kMostColumns][kWarpTiles * kTileRows + 4];  // once those are all read
};

// Copies a warp's steps into one stage of its ring after another.
template <class Format>
class WeightStream {
 public:
  ISOBIT_DEVICE WeightStream(Ring<Format>& ring, const DeviceMatrix& matrix, size_t first_tile)
      : codes_(reinterpret_cast<const uint4*>(matrix.data) + first_tile * matrix.steps * kVectors +
               lane_index()),
        scales_(reinterpret_cast<const uint4*>(block_scales_of(matrix)) +
                (first_tile + lane_index() / kScaleVectors) * (matrix.steps / 2) * kScaleVectors +
                lane_index() % kScaleVectors),
        tile_vectors_(matrix.steps * kVectors),
        left_(matrix.steps),
        to_(lane_address(&ring)),
        last_(to_ + sizeof ring.stages - sizeof(Stage)) {}

  // Commits, even once all are read.
  ISOBIT_DEVICE void copy_next() {
#pragma unroll
    for (int i = 0; i < kWarpTiles; ++i)
      copy_weights<kVectors>(to_ + i * sizeof(StepVectors<Format>), codes_ + i * tile_vectors_,
                             left_ > 0);
    codes_ += kVectors;
    if constexpr (WeightStep<Format>::kHasBlockScales) {
      copy_weights<kWarpTiles * kScaleVectors>(to_ + offsetof(Stage, scales), scales_,
                                               left_ > 0 && left_ % 2 == 0);
      scales_ += (left_ & 1) * kScaleVectors;
    }
    --left_;
    to_ += (to_ == last_ ? 1 - Ring<Format>::kStages : 1) * static_cast<int>(sizeof(Stage));
    commit_copies();
  }

 private:
  using Stage = typename Ring<Format>::Stage;
  static constexpr int kVectors = kStepVectors<Format>;

  const uint4* codes_;
  const uint4* scales_;
  int tile_vectors_;
  int left_;
  unsigned to_;
  unsigned last_;
};

// Fills the window from `first_step` on. Lane i knows the input of the block's i-th place.
ISOBIT_DEVICE void gather_columns(const QuantizedRows& input, int count, int own_input,
                                  int first_step, const Window& window, ActivationStep* columns) {
  const int steps = min(window.steps, input.steps - first_step);
  __syncthreads();
#pragma unroll 1
  for (unsigned to = warp_index(); to < count; to += blockDim.x / kWarp) {
    const unsigned from = __shfl_sync(kAllLanes, own_input, to);
    const ActivationStep* source = input.data + from / kTileColumns * input.steps + first_step;
#pragma unroll 1
    for (int step = lane_index() / 8; step < steps; step += kWarp / 8) {
      ActivationStep& target = columns[step * window.tiles + to / kTileColumns];
      copy_vector_async(ColumnShare::codes(target, to), ColumnShare::codes(source[step], from));
      copy_float_async(ColumnShare::scale(target, to), ColumnShare::scale(source[step], from));
    }
  }
  commit_copies();
  await_copies<0>();
}

// One step of both tiles, unpacked.
template <class Format>
struct StepPair {
  // `scales` are the lane's, of each tile and then of its own. They last for two steps.
  ISOBIT_DEVICE StepPair(const typename Ring<Format>::Stage& stage, bool even,
                         uint2 (&scales)[kWarpTiles + 1]) {
    const int own = lane_index() / 2 % 2;
    const auto step = [&](int tile, uint2& held) {
      if (even) held = stage.scales[tile][lane_index() / 4];
      return load_step<Format>(stage.steps[tile], held);
    };
    const StepRegisters<Format> steps[] = {step(0, scales[0]), step(1, scales[1]),
                                           step(own, scales[2])};
#pragma unroll
    for (int group = 0; group < kStepGroups; ++group) {
#pragma unroll
      for (int tile = 0; tile < kWarpTiles; ++tile)
        tiles[tile][group] = unpack_group(steps[tile], group);
      // A codebook's scales come from other lanes, which must then hold the same step.
      if constexpr (Format::kHasCodebook) {
        factors[group] = tiles[0][group];
        if (own != 0) factors[group] = tiles[1][group];
      } else {
        factors[group] = unpack_group(steps[2], group);
      }
    }
  }

  ISOBIT_DEVICE void multiply(const ActivationStep* columns, int count,
                              float (&acc)[kQuads][2][2]) const {
    const int lane = lane_index();
#pragma unroll
    for (int quad = 0; quad < kQuads; ++quad) {
      if (quad > 0 && quad * kQuad >= count) break;
      const ActivationStep& step = columns[quad / 2];
      const int two = quad % 2 * 2 + lane % 2;
#pragma unroll
      for (int group = 0; group < kStepGroups; ++group) {
        const ActivationPair x = {step.codes[group / 2][quad % 2 * 16 + lane % 16],
                                  step.scales[group / 2][two], step.scaled_sums[group / 2][two]};
        GroupProducts products = multiply_codes<Format, false>(tiles[0][group], x, group);
        const GroupProducts second = multiply_codes<Format, false>(tiles[1][group], x, group);
        if (lane / 2 % 2 != 0) products = second;
        add_products<Format, false, false>(products, factors[group], x, group, acc[quad]);
      }
    }
  }

  WeightGroup tiles[kWarpTiles][kStepGroups];  // for their codes
  WeightGroup factors[kStepGroups];            // of the lane's own tile
};

// Returns, in one thread, once that many warps have finished the block and their results are
// visible. They have all started, since this kernel has.
ISOBIT_DEVICE void await_finished(const ExpertBlock& block, int warps) {
  if (threadIdx.x != 0) return;
  while (*static_cast<const volatile int*>(&block.finished) < warps) __nanosleep(100);
  __threadfence();
}

// Along x are an expert's tiles, and along y the blocks of pairs.
//
// The next kernel starts only once the groups are there for it to read. Until then, the early
// blocks fetch the first experts, since most are used.
template <class Format>
__global__ void __launch_bounds__(kMostWarps* kWarp, 4)
    experts_kernel(const __grid_constant__ Args args, const Window window, int early_blocks) {
  if (kPortable) return;
  constexpr int kStages = Ring<Format>::kStages;
  extern __shared__ __align__(128) uint4 shared[];
  const int lane = lane_index();
  const int warp = __shfl_sync(kAllLanes, warp_index(), 0);
  const int warps = blockDim.x / kWarp;
  auto* rings = reinterpret_cast<Ring<Format>*>(shared);
  auto* columns = reinterpret_cast<ActivationStep*>(rings + warps);
  Ring<Format>& ring = rings[warp];
  const int steps = args.input.steps;
  const int slice_steps = slice_length(args.parts[0].matrix.columns) / kStepWeights;
  int tile = (blockIdx.x * warps + warp) * kWarpTiles;
  const MatMulArgs::Part& target = find_expert_part(args, tile);

  if (const int own = blockIdx.y * gridDim.x + blockIdx.x; own < early_blocks)
    prefetch_until_inputs(args.upcoming, own, early_blocks, *reinterpret_cast<int*>(columns));
  if (!args.routes_are_ready) wait_for_inputs();
  let_next_kernel_start();
  const ExpertBlock block = expert_block(args.routing.groups, blockIdx.y);
  const int count = __shfl_sync(kAllLanes, block.count, 0);
  if (count == 0) return;
  const int own_pair = token_at(args.routing, block.first + min(lane, count - 1));
  WeightStream<Format> stream(ring, target.matrix, block.expert * target.matrix.tiles + tile);
#pragma unroll 1
  for (int stage = 0; stage < kStages; ++stage) stream.copy_next();
  ExpertBlock& progress = args.routing.groups.blocks[blockIdx.y];
  if (args.awaits_finished) {
    await_finished(progress, 2 * target.matrix.columns / kGroupSize);
  } else if (args.routes_are_ready) {
    wait_for_inputs();
  }

  // The finished slices' totals wait in shared memory, for want of registers.
  const int quads = divide_up(count, kQuad);
  float4* totals = reinterpret_cast<float4*>(columns + window.steps * window.tiles) +
                   warp * 2 * window.tiles * kWarp + lane;
  for (int quad = 0; quad < quads; ++quad) totals[quad * kWarp] = {};
  uint2 scales[kWarpTiles + 1] = {};
  int stage = 0;
#pragma unroll 1
  for (int step = 0, window_end = 0; step < steps;) {
    float acc[kQuads][2][2] = {};
#pragma unroll 1
    for (const int end = min(step + slice_steps, steps); step < end; ++step) {
      if (step == window_end) {
        gather_columns(args.input, count, own_pair / args.routing.pairs_per_input, step, window,
                       columns);
        window_end += window.steps;
      }
      await_own_copies<kStages - 1>();
      const StepPair<Format> weights(ring.stages[stage], step % 2 == 0, scales);
      __syncwarp();
      stream.copy_next();
      stage = stage + 1 == kStages ? 0 : stage + 1;
      weights.multiply(columns + (step + window.steps - window_end) * window.tiles, count, acc);
    }
#pragma unroll
    for (int quad = 0; quad < kQuads && quad < quads; ++quad) {
      const auto& sums = acc[quad];
      totals[quad * kWarp] =
          map_four(totals[quad * kWarp], {sums[0][0], sums[0][1], sums[1][0], sums[1][1]}, Plus{});
    }
  }

#pragma unroll 1
  for (int quad = 0; quad < quads; ++quad) {
    const float4 four = totals[quad * kWarp];
#pragma unroll
    for (int i = 0; i < 4; ++i)
      ring.products[quad * kQuad + lane % 2 * 2 + i % 2]
                   [lane / 2 % 2 * kTileRows + i / 2 * 8 + lane / 4] = part(four, i);
  }
  __syncwarp();
  const int row = tile * kTileRows + lane;
  const float bias =
      target.bias != nullptr ? target.bias[block.expert * target.matrix.rows + row] : 0.0f;
#pragma unroll 1
  for (int place = 0; place < count && (target.bias != nullptr || target.out != nullptr); ++place) {
    const size_t pair = __shfl_sync(kAllLanes, own_pair, place);
    // No total is -0, so adding +0 changes nothing.
    const float product = ring.products[place][lane] += bias;
    if (target.out != nullptr) target.out[pair * target.matrix.rows + row] = product;
  }

  if (args.awaits_finished && blockIdx.x + blockIdx.y == 0) wait_for_inputs();
  if (args.gating.layout == ExpertGating::Layout::none) return;
  __syncthreads();
  const Ring<Format>* both = rings + warp / 2 * 2;
#pragma unroll 1
  for (int place = warp % 2; place < count; place += 2) {
    activate_group<false>(
        args, __shfl_sync(kAllLanes, own_pair, place), (blockIdx.x * warps + warp) / 2,
        [&](unsigned at) { return both[at / kWarp].products[place][at % kWarp]; });
  }
  if (!args.counts_finished) return;
  __threadfence();
  __syncwarp();
  if (lane == 0) atomicAdd(&progress.finished, 1);
}

}  // namespace

void multiply_few_pairs(const Queue& queue, const call::MultiplyExperts& call) {
  const ExpertGroups& groups = call.routing.groups;
  if (groups.pairs == nullptr) return multiply_lone_pairs(queue, call);
  const int all_warps = count_row_blocks(call, kWarpTiles);
  const int warps = std::gcd(all_warps, kMostWarps);
  const int tiles = divide_up(groups.block_places, kTileColumns);
  const size_t step_bytes = tiles * sizeof(ActivationStep);
  const int fills = divide_up<int>(call.input.steps, kMostWindowBytes / step_bytes);
  const Window window = {divide_up(call.input.steps, fills), tiles};
  const dim3 grid(all_warps / warps, most_expert_blocks(call.rows.count, call.routing));
  const bool starts_early =
      queue.kernels == KernelSet::roomy && queue.overlaps && !call.routes_are_ready && warps > 1;
  const int early_blocks =
      starts_early ? std::min<int>(2 * queue.multiprocessors, grid.x * grid.y) : 0;
  visit_matmul(call, [&](auto format, auto /*wide*/) {
    using Format = decltype(format);
    const DeviceMatrix& first = call.parts[0].matrix;
    const size_t bytes =
        size_t{WeightStep<Format>::kBytes} * first.steps * first.tiles * call.routing.experts;
    Args own = call;
    own.upcoming = {first.data, static_cast<int>(std::min(bytes, kMostFetchedBytes))};
    const SharedBytes shared =
        SharedBytes::within<KernelSet::compact,
                            kMostWarps*(sizeof(Ring<Format>) + kQuads * kQuadBytes) +
                                kMostWindowBytes>(
            warps * (sizeof(Ring<Format>) + 2 * tiles * kQuadBytes) + window.steps * step_bytes);
    launch(queue, experts_kernel<Format>, grid, warps * kWarp, shared, own, window, early_blocks);
  });
}

void multiply_experts(const Queue& queue, const MatMulArgs& args) {
  const int blocks = most_expert_blocks(args.rows.count, args.routing);
  multiply_many_columns(queue, args, blocks * kColumnPadding);
}

}  // namespace isobit::gpu
