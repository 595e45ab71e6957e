// The matmuls of r8 and q16 on Hopper, at every number of columns. A block stays on its
// multiprocessor and takes one tile after another. One warp copies weights into a ring of stages,
// another copies columns, and one or two warp groups multiply them. The weights need not wait for
// the kernels before, so in decoding the ring fills while those run.

#include <algorithm>

#include "backends/gpu/cuda/kernels/long_tiles.cuh"
#include "backends/gpu/cuda/kernels/warp_groups.cuh"

namespace isobit::gpu {
namespace {

constexpr int kMostGroups = 2;
constexpr int kCopyWarps = 2;
constexpr int kMostThreads = (kMostGroups * kGroupWarps + kCopyWarps) * kWarp;
// Clusters of four would leave some multiprocessors out.
constexpr int kMostCluster = 2;
constexpr int kMostStages = 16;
// Up to this width, a kernel leaves most registers to those that run beside it.
constexpr int kLightWidth = 64;
constexpr int kPatternBytes = kSwizzleLines * kLongBlock;
constexpr size_t kMostRingBytes = 220 << 10;

struct Pipeline {
  LongTiling tiling;
  int cluster;  // its blocks take neighbouring lines, and share the copying of their columns
  int blocks;
  int width;  // of the room for columns
  int step_bytes;
  int stage_steps;
  int stage_bytes;
  int stages;
  int read_once;
  int pace;  // in cycles for a KiB
  int least_prefetch;
  int most_prefetch;

  ISOBIT_INLINE int groups() const { return divide_up(tiling.lines, kGroupLines); }
};

#ifdef __CUDA_ARCH_FEAT_SM90_ALL

// Where one thread is in the ring. Each stage has a barrier for being filled and one for being
// emptied.
class RingCursor {
 public:
  static constexpr int kBarrierBytes = sizeof(uint64_t);

  ISOBIT_DEVICE RingCursor(const Pipeline& pipeline, unsigned barriers, unsigned start)
      : pipeline_(pipeline), barriers_(barriers), start_(start) {}

  ISOBIT_DEVICE unsigned address() const { return start_ + stage_ * pipeline_.stage_bytes; }
  ISOBIT_DEVICE PhaseBarrier filled(int stage) const { return {barriers_ + stage * kBarrierBytes}; }
  ISOBIT_DEVICE PhaseBarrier emptied(int stage) const { return filled(kMostStages + stage); }
  ISOBIT_DEVICE PhaseBarrier filled() const { return filled(stage_); }
  ISOBIT_DEVICE void await_filled() const { filled().await(parity_); }
  ISOBIT_DEVICE void await_emptied() const { emptied(stage_).await(parity_ ^ 1); }

  ISOBIT_DEVICE void advance() {
    previous_ = stage_;
    if (++stage_ < pipeline_.stages) return;
    stage_ = 0;
    parity_ ^= 1;
  }

  // For a whole warp.
  ISOBIT_DEVICE void release_previous() const {
    if (lane_index() < pipeline_.cluster) emptied(previous_).arrive_in_block(lane_index());
  }

 private:
  const Pipeline& pipeline_;
  unsigned barriers_;
  unsigned start_;
  int stage_ = 0;
  int previous_ = 0;
  int parity_ = 0;
};

// Tiles that run together share the larger side: a matrix's lines, or an expert's columns.
template <class Work>
ISOBIT_DEVICE void for_each_tile(const call::MultiplyLong& args, const Pipeline& pipeline,
                                 const Work& work) {
  const bool has_experts = args.routing.routes != nullptr;
  if (has_experts) wait_for_inputs();
  const int runs = pipeline.tiling.count_runs(args);
  const int cluster = pipeline.cluster;
  const int bands = divide_up(pipeline.tiling.line_blocks, cluster);
  for (int index = blockIdx.x / cluster; index < runs * bands; index += gridDim.x / cluster) {
    const int band = has_experts ? index % bands : index / runs;
    work(LongTile(args, pipeline.tiling, band * cluster + blockIdx.x % cluster,
                  has_experts ? index / bands : index % runs));
  }
}

// Fills `offset` of each of the ring's steps from `line` of `rows`, by copy(to, from, barrier).
// Each step then gets `bytes`.
template <class Copy>
ISOBIT_DEVICE void copy_steps(const Pipeline& pipeline, RingCursor& ring, const LongRows& rows,
                              int line, int offset, int bytes, const Copy& copy) {
  const uint8_t* from = rows.codes + static_cast<size_t>(line) * kLongBlock;
  const size_t stride = static_cast<size_t>(rows.lines) * kLongBlock;
  for (int left = rows.steps; left > 0; left -= pipeline.stage_steps, ring.advance()) {
    const int count = min(pipeline.stage_steps, left);
    unsigned to = ring.address() + offset;
    ring.await_emptied();
    ring.filled().announce(count * bytes);
#pragma unroll 2
    for (int i = 0; i < count; ++i, to += pipeline.step_bytes, from += stride)
      copy(to, from, ring.filled());
  }
}

// Until the inputs are there, weights are asked for no faster than memory gives them. Otherwise
// every load of the kernels that are still running would wait behind them.
class Pacer {
 public:
  ISOBIT_DEVICE Pacer(const volatile bool& has_inputs, int pace)
      : has_inputs_(has_inputs), pace_(pace), due_(clock()) {}

  // Returns whether the inputs are still to come.
  ISOBIT_DEVICE bool await_turn(int bytes) {
    if (!early_) return false;
    while ((early_ = !has_inputs_) && static_cast<int>(due_ - clock()) > 0) {
    }
    due_ += bytes * pace_ >> 10;
    return early_;
  }

 private:
  const volatile bool& has_inputs_;
  int pace_;
  unsigned due_;
  bool early_ = true;
};

// Keeps memory busy while this kernel ends and the next starts, by fetching the block's share of
// some of that one's steps into L2. They are spread out, so that memory stays busy as they are
// read.
ISOBIT_DEVICE void prefetch_next(const call::MultiplyLong& args, const Pipeline& pipeline,
                                 Pacer& pacer) {
  constexpr unsigned kGoldenSection = 0x9e3779b9;
  const int steps = args.next_weights[0].steps;
  int bytes = 0;
  for (int turn = 1; turn <= steps; ++turn) {
    for (const LongRows& weights : args.next_weights) {
      const int share = divide_up<int>(weights.lines, gridDim.x);
      const int first = blockIdx.x * share;
      const int own = min(share, weights.lines - first) * kLongBlock;
      if (own <= 0) continue;
      bytes += own;
      if (bytes > pipeline.most_prefetch) return;
      if (!pacer.await_turn(own) && bytes > pipeline.least_prefetch) return;
      start_bulk_prefetch(
          step_of(weights, __umulhi(turn * kGoldenSection, steps)) + first * kLongBlock, own);
    }
  }
}

ISOBIT_DEVICE void copy_weights(const call::MultiplyLong& args, const Pipeline& pipeline,
                                RingCursor ring, const volatile bool& has_inputs) {
  const uint64_t policy = cache_policy(pipeline.read_once);
  Pacer pacer(has_inputs, pipeline.pace);
  for_each_tile(args, pipeline, [&](const LongTile& tile) {
    const int bytes = tile.lines * kLongBlock;
    copy_steps(pipeline, ring, tile.weights, tile.first_line, 0, bytes,
               [&](unsigned to, const uint8_t* from, PhaseBarrier landed) {
                 pacer.await_turn(bytes);
                 if (bytes > 0) start_bulk_copy(to, from, bytes, landed, policy);
               });
  });
  if (pipeline.most_prefetch > 0) prefetch_next(args, pipeline, pacer);
}

// A column keeps its place in the swizzle's pattern.
ISOBIT_DEVICE void copy_columns(const call::MultiplyLong& args, const Pipeline& pipeline,
                                RingCursor ring, volatile bool& has_inputs) {
  const uint64_t policy = cache_policy(false);
  for_each_tile(args, pipeline, [&](const LongTile& tile) {
    const ColumnRun& run = tile.run;
    const int share = divide_up(run.count, pipeline.cluster);
    const int done = blockIdx.x % pipeline.cluster * share;
    const int bytes = min(share, run.count - done) * kLongBlock;
    const int offset = (pipeline.tiling.lines + run.first % kSwizzleLines + done) * kLongBlock;
    const auto copy_by = [&](const auto& copy) {
      copy_steps(pipeline, ring, args.codes, run.first + done, offset, run.count * kLongBlock,
                 copy);
    };
    wait_for_inputs();
    has_inputs = true;
    if (pipeline.cluster == 1) {
      copy_by([&](unsigned to, const uint8_t* from, PhaseBarrier landed) {
        start_bulk_copy(to, from, bytes, landed, policy);
      });
    } else {
      copy_by([&](unsigned to, const uint8_t* from, PhaseBarrier landed) {
        if (bytes > 0) start_cluster_copy(to, from, bytes, landed, pipeline.cluster);
      });
    }
  });
}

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
  const int columns_at = pipeline.tiling.lines * kLineVectors;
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

template <bool kWide, int kWidest>
ISOBIT_DEVICE void multiply_tiles(const call::MultiplyLong& args, const Pipeline& pipeline,
                                  RingCursor ring, int warp) {
  constexpr int kThreads = kGroupWarps * kWarp;
  constexpr int kOwnTargets = divide_up(kWidest, kThreads);
  __shared__ __align__(16) ColumnTarget group_targets[kMostGroups][kOwnTargets * kThreads];
  const int group = warp / kGroupWarps;
  ColumnTarget* targets = group_targets[group];
  GroupSums sums = {};
  for_each_tile(
      args, pipeline, [&](const LongTile& tile) __attribute__((always_inline)) {
        // What the stores need is on its way while the products run.
        const ProductWriter writer(tile, warp * kTileRows, kWide);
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
        if (kWide) {
          store_by([&](auto... strip) { writer.store_wide(strip...); });
        } else if (writer.has_whole_pairs()) {
          store_by([&](auto... strip) { writer.store_narrow<true>(strip...); });
        } else {
          store_by([&](auto... strip) { writer.store_narrow<false>(strip...); });
        }
      });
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
  const RingCursor ring(pipeline, uniform(shared_address(barriers)),
                        uniform(round_up<unsigned>(shared_address(shared), kPatternBytes)));
  if (threadIdx.x == 0) has_inputs = args.routing.routes != nullptr;
  if (threadIdx.x < pipeline.stages) {
    ring.filled(threadIdx.x).start(kCopyWarps);
    ring.emptied(threadIdx.x).start(multipliers * pipeline.cluster);
  }
  const auto sync_cluster = [] {
    arrive_in_cluster();
    await_cluster();
  };
  pipeline.cluster > 1 ? sync_cluster() : __syncthreads();

  const int warp = uniform(warp_index());
  if (warp < multipliers) {
    multiply_tiles<kWide, kWidest>(args, pipeline, ring, warp);
  } else if (is_elected()) {
    warp == multipliers ? copy_weights(args, pipeline, ring, has_inputs)
                        : copy_columns(args, pipeline, ring, has_inputs);
  }
  // The other blocks may still be releasing this one's stages.
  if (pipeline.cluster > 1) sync_cluster();
#endif
}

// Roughly, in cycles. Memory's own speed is left out, since it is the same for every tiling.
double cost_of(const LongTiling& tiling, int cluster, int blocks, const LongRows& input,
               int multiprocessors) {
  // In bytes a cycle, for each multiprocessor.
  const double kCacheRate = 28;
  const double kPortRate = 56;
  constexpr double kStoreRate = 40;
  constexpr int kTileCycles = 400;
  const int width = product_width(tiling.columns);
  const int tiles = round_up(tiling.line_blocks, cluster) * tiling.most_runs;
  const int turns = divide_up(tiles, blocks);
  const double products = divide_up(tiling.lines, kGroupLines) * std::max(2 * width, 80 + width);
  const double own =
      turns * std::max(products, (tiling.lines + tiling.columns) * kLongBlock / kPortRate);
  const double of_cache = (tiling.lines + 1.0 * tiling.columns / cluster) * kLongBlock * tiles /
                          (kCacheRate * multiprocessors);
  const double stores = tiling.lines * tiling.columns * (input.wide ? 1 : 4) / kStoreRate;
  // The two overlap, but not perfectly.
  return input.steps * (std::max(own, of_cache) + std::min(own, of_cache) / 4) +
         turns * (stores + kTileCycles);
}

Pipeline choose_tiling(const Queue& queue, const call::MultiplyLong& args) {
  constexpr int kLeastSharedColumns = 48;
  const int widest = std::min(LongTiling::longest_run(args), kWidestLongTile);
  const bool has_experts = args.routing.routes != nullptr;
  Pipeline best = {{args, kTileRows, widest}};
  double least = infinity();
  for (int cluster = 1; cluster <= (has_experts ? 1 : kMostCluster); ++cluster) {
    const int narrowest = std::max(has_experts ? widest : 1, cluster > 1 ? kLeastSharedColumns : 1);
    const int blocks = queue.multiprocessors / cluster * cluster;
    for (int lines = kMostGroups * kGroupLines; blocks > 0 && lines > 0; lines -= kTileRows) {
      for (int width = widest; width >= narrowest; width = (width - 1) / 16 * 16) {
        const LongTiling tiling(args, lines, width);
        double cost = cost_of(tiling, cluster, blocks, args.codes, queue.multiprocessors);
        if (cost >= least) continue;
        least = cost;
        best = {tiling, cluster,
                std::min(blocks, round_up(tiling.line_blocks, cluster) * tiling.most_runs)};
      }
    }
  }
  return best;
}

// Only code for sm_90a declares shared memory.
bool has_warp_groups() {
  cudaFuncAttributes compiled{};
  check(cudaFuncGetAttributes(&compiled, hopper_long_kernel<false, kLightWidth>),
        "loading a kernel");
  return compiled.sharedSizeBytes > 0;
}

}  // namespace

bool multiply_long_by_warp_groups(const Queue& queue, const call::MultiplyLong& args) {
  if (!has_warp_groups()) return false;
  Pipeline pipeline = choose_tiling(queue, args);
  const LongTiling& tiling = pipeline.tiling;
  const bool grouped = args.routing.groups.pairs != nullptr;
  pipeline.width = product_width(tiling.columns + (grouped ? kSwizzleLines - 1 : 0));
  pipeline.step_bytes = (tiling.lines + pipeline.width) * kLongBlock;
  const bool light = pipeline.width <= kLightWidth;
  pipeline.pace = 90 * pipeline.blocks / queue.multiprocessors;
  pipeline.least_prefetch = light ? 48 << 10 : 0;
  pipeline.most_prefetch = light ? 160 << 10 : 0;
  pipeline.read_once = tiling.splits == 1 && 1;
  const int tiles = round_up(tiling.line_blocks, pipeline.cluster) * tiling.most_runs;
  const int blocks = pipeline.blocks;

  // A product reads whole groups of lines, so it may reach past the last step's.
  const int slack = kPatternBytes + kLongBlock * std::max(0, pipeline.groups() * kGroupLines -
                                                                 tiling.lines - pipeline.width);
  const int room = (light ? 196 << 10 : kMostRingBytes) - slack;
  const int steps = args.codes.steps;
  pipeline.stage_steps = std::clamp((32 << 10) / pipeline.step_bytes, 1, steps);
  const int stage_bytes = pipeline.stage_bytes = pipeline.stage_steps * pipeline.step_bytes;
  const int needed = divide_up(tiles, blocks) * divide_up(steps, pipeline.stage_steps);
  pipeline.stages = std::min({room / stage_bytes, needed, kMostStages});

  const auto kernel = args.codes.wide ? (light ? hopper_long_kernel<true, kLightWidth>
                                               : hopper_long_kernel<true, kWidestLongTile>)
                                      : (light ? hopper_long_kernel<false, kLightWidth>
                                               : hopper_long_kernel<false, kWidestLongTile>);
  launch(queue.in_clusters(pipeline.cluster), kernel, blocks,
         (pipeline.groups() * kGroupWarps + kCopyWarps) * kWarp,
         SharedBytes::on_sm_90<kMostRingBytes>(pipeline.stages * stage_bytes + slack), args,
         pipeline);
  return true;
}

}  // namespace isobit::gpu
