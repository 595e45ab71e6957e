#pragma once

// The shape of an r8 or q16 matmul on Hopper: its tiles, its blocks and their ring.

#include <algorithm>

#include "backends/gpu/cuda/kernels/long_tiles.cuh"
#include "backends/gpu/cuda/kernels/warp_groups.cuh"

namespace isobit::gpu::long_sums {

inline constexpr int kMostGroups = 2;
// Clusters of four would leave some multiprocessors out.
inline constexpr int kMostCluster = 2;
inline constexpr int kMostStages = 16;
// Up to this width, a kernel leaves most registers and some shared memory to those beside it.
inline constexpr int kLightWidth = 64;
inline constexpr int kLightSharedBytes = 196 << 10;
inline constexpr int kMostSharedBytes = 220 << 10;
inline constexpr int kPatternBytes = kSwizzleLines * kLongBlock;

// What two groups pass each other, for each thread.
struct Passed {
  static constexpr int kStrips = 4;
  int4 sums[kStrips][kMostGroups][kGroupWarps * kWarp];
  float4 factors[kMostGroups][kGroupWarps * kWarp];
};

struct Pipeline {
  ISOBIT_INLINE int lines() const { return gates ? 2 * tiling.lines : tiling.lines; }
  ISOBIT_INLINE int groups() const { return divide_up(lines(), kGroupLines); }
  ISOBIT_INLINE int passed_bytes() const { return gates ? sizeof(Passed) : 0; }
  int tiles() const { return round_up(tiling.line_blocks, cluster) * tiling.most_runs; }

  LongTiling tiling;
  bool gates;   // if so, each group takes the tile of one of two parts
  int cluster;  // its blocks take neighbouring lines, and share the copying of their columns
  int blocks;
  bool light;
  int step_bytes;
  int stage_steps;
  int stage_bytes;
  int stages;
  int shared_bytes;
  int pace;  // at which a block's share of memory's speed gives it a KiB, in cycles
};

// Roughly, in cycles.
inline double cost_of(const Pipeline& pipeline, const call::MultiplyLong& args,
                      int multiprocessors) {
  // In bytes a cycle, for each multiprocessor.
  constexpr double kCacheRate = 32;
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

inline Pipeline choose_tiling(const Queue& queue, const call::MultiplyLong& args) {
  constexpr int kLeastSharedColumns = 48;
  const int widest = std::min(args.longest_run(), kWidestLongTile);
  const bool has_experts = args.routing.routes != nullptr;
  const bool gates = args.activated != nullptr;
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
        const double cost = cost_of(pipeline, args, queue.multiprocessors);
        if (cost >= least) continue;
        least = cost;
        best = pipeline;
      }
    }
  }
  return best;
}

inline Pipeline plan_pipeline(const Queue& queue, const call::MultiplyLong& args) {
  constexpr int kStageBytes = 32 << 10;
  constexpr int kPaceOfAllBlocks = 90;
  Pipeline pipeline = choose_tiling(queue, args);
  const bool grouped = args.routing.groups.pairs != nullptr;
  const int width = product_width(pipeline.tiling.columns + (grouped ? kSwizzleLines - 1 : 0));
  pipeline.light = width <= kLightWidth && !pipeline.gates;
  pipeline.pace = kPaceOfAllBlocks * pipeline.blocks / queue.multiprocessors;

  const int steps = args.codes.steps;
  pipeline.step_bytes = (pipeline.lines() + width) * kLongBlock;
  pipeline.stage_steps = std::clamp(kStageBytes / pipeline.step_bytes, 1, steps);
  pipeline.stage_bytes = pipeline.stage_steps * pipeline.step_bytes;
  // A product reads whole groups of lines, so it may reach past the last step's.
  const int overrun =
      std::max(0, pipeline.groups() * kGroupLines * kLongBlock - pipeline.step_bytes);
  const int beside_ring = pipeline.passed_bytes() + kPatternBytes + overrun;
  const int room = (pipeline.light ? kLightSharedBytes : kMostSharedBytes) - beside_ring;
  const int needed =
      divide_up(pipeline.tiles(), pipeline.blocks) * divide_up(steps, pipeline.stage_steps);
  pipeline.stages = std::min({room / pipeline.stage_bytes, needed, kMostStages});
  pipeline.shared_bytes = pipeline.stages * pipeline.stage_bytes + beside_ring;
  return pipeline;
}

}  // namespace isobit::gpu::long_sums
