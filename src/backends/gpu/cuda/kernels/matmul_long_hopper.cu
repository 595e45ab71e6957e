// The matmuls of r8 and q16 on Hopper, at every number of columns. A block stays on its
// multiprocessor and takes one tile after another. One warp copies weights into a ring of stages,
// another copies columns, and one or two warp groups multiply them. The weights need not wait for
// the kernels before, so in decoding the ring fills while those run.

#include <algorithm>

#include "backends/gpu/cuda/kernels/four_floats.cuh"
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
// What two groups pass each other, for each thread.
struct Passed {
  static constexpr int kStrips = 4;
  int4 sums[kStrips][kMostGroups][kGroupWarps * kWarp];
  float4 factors[kMostGroups][kGroupWarps * kWarp];
};
constexpr size_t kMostRingBytes = 220 << 10;

struct Pipeline {
  LongTiling tiling;
  bool gates;   // if so, each group takes the tile of one of two parts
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

  ISOBIT_INLINE int lines() const { return gates ? 2 * tiling.lines : tiling.lines; }
  ISOBIT_INLINE int groups() const { return divide_up(lines(), kGroupLines); }
  ISOBIT_INLINE int passed_bytes() const { return gates ? sizeof(Passed) : 0; }
  int tiles() const { return round_up(tiling.line_blocks, cluster) * tiling.most_runs; }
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
                                 const Work& work, int side = 0) {
  const bool has_experts = args.routing.routes != nullptr;
  if (has_experts) wait_for_inputs();
  const int runs = pipeline.tiling.count_runs(args);
  const int cluster = pipeline.cluster;
  const int bands = divide_up(pipeline.tiling.line_blocks, cluster);
  for (int index = blockIdx.x / cluster; index < runs * bands; index += gridDim.x / cluster) {
    const int band = has_experts ? index % bands : index / runs;
    work(LongTile(args, pipeline.tiling,
                  band * cluster + blockIdx.x % cluster + side * pipeline.tiling.line_blocks,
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
  const ptrdiff_t to_second_part = args.parts[1].matrix.data - args.parts[0].matrix.data;
  for_each_tile(args, pipeline, [&](const LongTile& tile) {
    const int bytes = tile.lines * kLongBlock;
    copy_steps(pipeline, ring, tile.weights, tile.first_line, 0, pipeline.gates ? 2 * bytes : bytes,
               [&](unsigned to, const uint8_t* from, PhaseBarrier landed) {
                 pacer.await_turn(bytes);
                 if (bytes > 0) start_bulk_copy(to, from, bytes, landed, policy);
                 if (pipeline.gates)
                   start_bulk_copy(to + kGroupLines * kLongBlock, from + to_second_part, bytes,
                                   landed, policy);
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
    const int offset = (pipeline.lines() + run.first % kSwizzleLines + done) * kLongBlock;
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
          writer.redirect(args.parts[group].out, args.gated);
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
  const auto sync_cluster = [] {
    arrive_in_cluster();
    await_cluster();
  };
  pipeline.cluster > 1 ? sync_cluster() : __syncthreads();

  const int warp = uniform(warp_index());
  if (warp < multipliers) {
    multiply_tiles<kWide, kWidest>(args, pipeline, ring, warp, *reinterpret_cast<Passed*>(shared));
  } else if (is_elected()) {
    warp == multipliers ? copy_weights(args, pipeline, ring, has_inputs)
                        : copy_columns(args, pipeline, ring, has_inputs);
  }
  // The other blocks may still be releasing this one's stages.
  if (pipeline.cluster > 1) {
    asm volatile("barrier.cluster.arrive.relaxed; barrier.cluster.wait;" ::: "memory");
  }
#endif
}

// Roughly, in cycles.
double cost_of(const Pipeline& pipeline, const call::MultiplyLong& args, int multiprocessors) {
  // In bytes a cycle, for each multiprocessor.
  const double kCacheRate = 32;
  constexpr double kMemoryRate = 13;
  constexpr double kStoreRate = 40;
  constexpr int kTileCycles = 400;
  const int lines = pipeline.lines();
  const double columns = pipeline.tiling.columns;
  const int width = product_width(pipeline.tiling.columns);
  const int turns = divide_up(pipeline.tiles(), pipeline.blocks);
  const double products = pipeline.groups() * 2 * width;
  // Shared memory gives or takes a line a cycle.
  const double of_shared = 1.1 * (pipeline.groups() * (kGroupLines + width) + lines + columns);
  const double own = turns * std::max(products, of_shared);
  const double of_cache = (lines + columns / pipeline.cluster) * kLongBlock * pipeline.tiles() /
                          (kCacheRate * multiprocessors);
  const double stores = lines * columns * (args.codes.wide ? 1 : 4) / kStoreRate;
  const double of_memory =
      1.0 * count_row_blocks(args, 1) * kTileRows * kLongBlock / (kMemoryRate * multiprocessors);
  // They overlap, but not perfectly.
  return args.codes.steps * (std::max({own, of_cache, of_memory}) + own / 3 + of_cache / 8) +
         turns * (stores + kTileCycles);
}

Pipeline choose_tiling(const Queue& queue, const call::MultiplyLong& args) {
  constexpr int kLeastSharedColumns = 48;
  const int widest = std::min(args.longest_run(), kWidestLongTile);
  const bool has_experts = args.routing.routes != nullptr;
  const bool gates = args.gated != nullptr;
  Pipeline best = {{args, kTileRows, widest}};
  double least = infinity();
  for (int cluster = 1; cluster <= (has_experts ? 1 : kMostCluster); ++cluster) {
    const int narrowest = std::max(has_experts ? widest : 1, cluster > 1 ? kLeastSharedColumns : 1);
    for (int lines = kMostGroups * kGroupLines; lines > 0; lines -= kTileRows) {
      if (gates && lines != kGroupLines) continue;
      for (int width = widest; width >= narrowest; width = (width - 1) / 16 * 16) {
        Pipeline pipeline = {{args, lines, width}, gates, cluster};
        if (gates && (pipeline.tiling.line_blocks /= 2) % cluster != 0) continue;
        pipeline.blocks = std::min(queue.multiprocessors / cluster * cluster, pipeline.tiles());
        double cost = cost_of(pipeline, args, queue.multiprocessors);
        if (cost >= least) continue;
        least = cost;
        best = pipeline;
      }
    }
  }
  return best;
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
  Pipeline pipeline = choose_tiling(queue, args);
  const LongTiling& tiling = pipeline.tiling;
  const bool grouped = args.routing.groups.pairs != nullptr;
  pipeline.width = product_width(tiling.columns + (grouped ? kSwizzleLines - 1 : 0));
  pipeline.step_bytes = (pipeline.lines() + pipeline.width) * kLongBlock;
  const bool light = pipeline.width <= kLightWidth && !pipeline.gates;
  pipeline.pace = 90 * pipeline.blocks / queue.multiprocessors;
  pipeline.least_prefetch = light ? 48 << 10 : 0;
  pipeline.most_prefetch = light ? 160 << 10 : 0;
  pipeline.read_once = tiling.splits == 1 && 1;
  const int blocks = pipeline.blocks;

  // A product reads whole groups of lines, so it may reach past the last step's.
  const int slack =
      pipeline.passed_bytes() + kPatternBytes +
      kLongBlock * std::max(0, pipeline.groups() * kGroupLines - pipeline.lines() - pipeline.width);
  const int room = (light ? 196 << 10 : kMostRingBytes) - slack;
  const int steps = args.codes.steps;
  pipeline.stage_steps = std::clamp((32 << 10) / pipeline.step_bytes, 1, steps);
  const int stage_bytes = pipeline.stage_bytes = pipeline.stage_steps * pipeline.step_bytes;
  const int needed = divide_up(pipeline.tiles(), blocks) * divide_up(steps, pipeline.stage_steps);
  pipeline.stages = std::min({room / stage_bytes, needed, kMostStages});

  const auto kernel = args.codes.wide ? (light ? hopper_long_kernel<true, kLightWidth>
                                               : hopper_long_kernel<true, kWidestLongTile>)
                                      : (light ? hopper_long_kernel<false, kLightWidth>
                                               : hopper_long_kernel<false, kWidestLongTile>);
  launch(queue.in_clusters(pipeline.cluster), kernel, blocks,
         (pipeline.groups() * kGroupWarps + kCopyWarps) * kWarp,
         SharedBytes::on_sm_90<kMostRingBytes>(pipeline.stages * stage_bytes + slack), args,
         pipeline);
}

}  // namespace isobit::gpu
