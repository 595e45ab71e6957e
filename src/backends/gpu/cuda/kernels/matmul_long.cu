// The matmuls of r8 and q16 for every card but Hopper, by mma or by dot instructions. Sums are
// integers, so the codes of a step may meet in any order, as long as both sides take the same.

#include "backends/gpu/cuda/kernels/long_tiles.cuh"

namespace isobit::gpu {
namespace {

constexpr int kLongWarps = 8;
constexpr int kLongThreads = kLongWarps * kWarp;

ISOBIT_DEVICE uint4 vector_at(const uint8_t* step, int line, int vector) {
  return *reinterpret_cast<const uint4*>(step + byte_in_step(line, vector * kVectorBytes));
}

#if ISOBIT_PORTABLE_KERNELS

ISOBIT_DEVICE int dot_vectors(uint4 a, uint4 b, int sum) {
  return dot_bytes(a.w, b.w, dot_bytes(a.z, b.z, dot_bytes(a.y, b.y, dot_bytes(a.x, b.x, sum))));
}

#else

// Each lane has one vector of lines g and g + 8, and the same one of column g.
ISOBIT_DEVICE int4 multiply_vectors(uint4 upper, uint4 lower, uint4 column, int4 sums) {
  sums = mma<true, true>({upper.x, lower.x, upper.y, lower.y}, column.x, column.y, sums);
  return mma<true, true>({upper.z, lower.z, upper.w, lower.w}, column.z, column.w, sums);
}

#endif

// kTileRows lines times a strip of columns, where lane t holds vectors t and t + 4 of its lines.
class StripSums {
 public:
  ISOBIT_DEVICE void add(const uint4 (&lines)[2][2], const uint8_t* step, int first, int count) {
    const int t = lane_index() % 4;
#pragma unroll
    for (int half = 0; half < 2; ++half) {
#if ISOBIT_PORTABLE_KERNELS
#pragma unroll
      for (int column = 0; column < kTileColumns; ++column) {
        if (column >= count) break;
        const uint4 codes = vector_at(step, first + column, 4 * half + t);
        parts_[0][column] = dot_vectors(lines[half][0], codes, parts_[0][column]);
        parts_[1][column] = dot_vectors(lines[half][1], codes, parts_[1][column]);
      }
#else
      const uint4 codes = vector_at(step, first + min(lane_index() / 4, count - 1), 4 * half + t);
      sums_ = multiply_vectors(lines[half][0], lines[half][1], codes, sums_);
#endif
    }
  }

  // As mma gives them.
  ISOBIT_DEVICE int4 total() const {
#if ISOBIT_PORTABLE_KERNELS
    int4 own{};
#pragma unroll
    for (int t = 0; t < 4; ++t) {
      const auto sum = [&](int i) {
        return across_lanes<1, 2>(parts_[i / 2][2 * t + i % 2], Plus{});
      };
      const int4 sums = {sum(0), sum(1), sum(2), sum(3)};
      if (t == lane_index() % 4) own = sums;
    }
    return own;
#else
    return sums_;
#endif
  }

 private:
#if ISOBIT_PORTABLE_KERNELS
  int parts_[2][kTileColumns] = {};
#else
  int4 sums_{};
#endif
};

// Blocks that read the same weights are neighbours, so that all but one find them cached.
ISOBIT_DEVICE int run_of_block(const LongTiling& tiling) {
  return blockIdx.x / tiling.splits / tiling.line_blocks * tiling.splits +
         blockIdx.x % tiling.splits;
}

ISOBIT_DEVICE LongTile tile_of_block(const call::MultiplyLong& args, const LongTiling& tiling) {
  return {args, tiling, static_cast<int>(blockIdx.x / tiling.splits % tiling.line_blocks),
          run_of_block(tiling)};
}

// Waits for the inputs, and returns whether the block has any columns.
ISOBIT_DEVICE bool await_run(const call::MultiplyLong& args, const LongTiling& tiling) {
  let_next_kernel_start();
  wait_for_inputs();
  const int run = run_of_block(tiling);
  return run < tiling.count_runs(args) && tiling.run(args, run).count > 0;
}

// A block takes kTileRows lines, and its warps take the steps in turn.
template <int kStrips>
__global__ void __launch_bounds__(kLongThreads)
    narrow_long_kernel(const __grid_constant__ call::MultiplyLong args, LongTiling tiling) {
  __shared__ int4 warp_sums[kStrips][kLongWarps][kWarp];
  if (!await_run(args, tiling)) return;
  const LongTile tile = tile_of_block(args, tiling);
  const ColumnRun& run = tile.run;
  const int lane = lane_index();

  StripSums sums[kStrips];
#pragma unroll 2
  for (int step = warp_index(); step < args.codes.steps; step += kLongWarps) {
    uint4 lines[2][2];
#pragma unroll
    for (int i = 0; i < 4; ++i) {
      lines[i / 2][i % 2] = vector_at(step_of(tile.weights, step),
                                      tile.first_line + i % 2 * 8 + lane / 4, i / 2 * 4 + lane % 4);
    }
#pragma unroll
    for (int strip = 0; strip < kStrips; ++strip) {
      const int done = strip * kTileColumns;
      if (strip > 0 && done >= run.count) break;
      sums[strip].add(lines, step_of(args.codes, step), run.first + done, run.count - done);
    }
  }
#pragma unroll
  for (int strip = 0; strip < kStrips; ++strip)
    warp_sums[strip][warp_index()][lane] = sums[strip].total();
  __syncthreads();

  if (warp_index() >= kStrips) return;
  int4 total{};
  for (const auto& of_warp : warp_sums[warp_index()]) {
    const int4 more = of_warp[lane];
    total = {total.x + more.x, total.y + more.y, total.z + more.z, total.w + more.w};
  }
  const int column = warp_index() * kTileColumns + lane % 4 * 2;
  ProductWriter(tile, 0, args.codes.wide)
      .store(total, target_of(args, run, column), target_of(args, run, column + 1),
             args.codes.wide);
}

// The square kernel's tile, of which a warp takes kWarpTiles by kWarpTiles fragments.
constexpr int kSquareSide = 128;
constexpr int kWarpTiles = 4;
constexpr int kSideBytes = kSquareSide * kLongBlock;

// The portable kernels' copies do not run in the background.
constexpr int square_stages(KernelSet set) { return set == KernelSet::portable ? 1 : 3; }

ISOBIT_DEVICE void copy_lines(uint8_t* to, const uint8_t* step, int first, int count) {
#pragma unroll
  for (int done = 0; done < kSquareSide; done += kLongThreads / kLineVectors) {
    const int line = done + threadIdx.x / kLineVectors;
    const int byte = threadIdx.x % kLineVectors * kVectorBytes;
    if (line < count)
      copy_vector_async(to + byte_in_step(line, byte), step + byte_in_step(first + line, byte));
  }
}

ISOBIT_DEVICE void multiply_step(const uint8_t* lines, const uint8_t* columns,
                                 int4 (&sums)[kWarpTiles][kWarpTiles]) {
  const int g = lane_index() / 4;
  const int t = lane_index() % 4;
#if ISOBIT_PORTABLE_KERNELS
#pragma unroll 1
  for (int vector = 0; vector < kLineVectors; ++vector) {
#else
#pragma unroll
  for (int half = 0; half < 2; ++half) {
    const int vector = 2 * t + half;
#endif
    uint4 rows[2 * kWarpTiles];
#pragma unroll
    for (int i = 0; i < 2 * kWarpTiles; ++i) rows[i] = vector_at(lines, 8 * i + g, vector);
#pragma unroll
    for (int strip = 0; strip < kWarpTiles; ++strip) {
      const uint4 codes =
          vector_at(columns, strip * kTileColumns + (kPortable ? 2 * t : g), vector);
#pragma unroll
      for (int i = 0; i < kWarpTiles; ++i) {
        int4& own = sums[i][strip];
#if ISOBIT_PORTABLE_KERNELS
        const uint4 odd = vector_at(columns, strip * kTileColumns + 2 * t + 1, vector);
        own = {dot_vectors(rows[2 * i], codes, own.x), dot_vectors(rows[2 * i], odd, own.y),
               dot_vectors(rows[2 * i + 1], codes, own.z),
               dot_vectors(rows[2 * i + 1], odd, own.w)};
#else
        own = multiply_vectors(rows[2 * i], rows[2 * i + 1], codes, own);
#endif
      }
    }
  }
}

__global__ void __launch_bounds__(kLongThreads)
    square_long_kernel(const __grid_constant__ call::MultiplyLong args, LongTiling tiling) {
  constexpr int kStages = square_stages(kKernelSet);
  extern __shared__ uint4 shared[];
  if (!await_run(args, tiling)) return;
  const LongTile tile = tile_of_block(args, tiling);
  const ColumnRun& run = tile.run;
  const int line = warp_index() % 2 * kWarpTiles * kTileRows;
  const int column = warp_index() / 2 * kWarpTiles * kTileColumns;
  const bool has_work = line < tile.lines && column < run.count;
  const auto stage_of = [&](int step) {
    return reinterpret_cast<uint8_t*>(shared) + step % kStages * 2 * kSideBytes;
  };
  const auto start_copy = [&](int step) {
    if (step < args.codes.steps) {
      copy_lines(stage_of(step), step_of(tile.weights, step), tile.first_line, tile.lines);
      copy_lines(stage_of(step) + kSideBytes, step_of(args.codes, step), run.first, run.count);
    }
    commit_copies();
  };

  int4 sums[kWarpTiles][kWarpTiles] = {};
  for (int step = 0; step < kStages - 1; ++step) start_copy(step);
  for (int step = 0; step < args.codes.steps; ++step) {
    await_copies<(kStages > 1 ? kStages - 2 : 0)>();
    start_copy(step + kStages - 1);
    if (kStages == 1) __syncthreads();
    if (has_work) {
      multiply_step(stage_of(step) + line * kLongBlock,
                    stage_of(step) + kSideBytes + column * kLongBlock, sums);
    }
  }

  if (!has_work) return;
  ColumnTarget targets[2 * kWarpTiles];
#pragma unroll
  for (int i = 0; i < 2 * kWarpTiles; ++i)
    targets[i] = target_of(args, run, column + i / 2 * kTileColumns + lane_index() % 4 * 2 + i % 2);
#pragma unroll
  for (int i = 0; i < kWarpTiles; ++i) {
    const ProductWriter writer(tile, line + i * kTileRows, args.codes.wide);
#pragma unroll
    for (int strip = 0; strip < kWarpTiles; ++strip)
      writer.store(sums[i][strip], targets[2 * strip], targets[2 * strip + 1], args.codes.wide);
  }
}

void launch_tiles(const Queue& queue, void (*kernel)(call::MultiplyLong, LongTiling),
                  const call::MultiplyLong& args, const LongTiling& tiling,
                  SharedBytes shared_bytes = {}) {
  launch(queue, kernel, tiling.line_blocks * tiling.most_runs, kLongThreads, shared_bytes, args,
         tiling);
}

}  // namespace

void enqueue(const Queue& queue, const call::MultiplyLong& call) {
  if constexpr (!kIsHip) {
    if (has_warp_groups()) return multiply_long_by_warp_groups(queue, call);
  }
  constexpr int kStrips = 4;
  const int longest = call.longest_run();
  if (longest <= kTileColumns)
    return launch_tiles(queue, narrow_long_kernel<1>, call, {call, kTileRows, kTileColumns});
  const LongTiling squares(call, kSquareSide, kSquareSide);
  const bool fills_card = 4 * squares.line_blocks * squares.most_runs >= queue.multiprocessors;
  if (longest <= kStrips * kTileColumns || (longest <= kSquareSide / 2 && !fills_card)) {
    return launch_tiles(queue, narrow_long_kernel<kStrips>, call,
                        {call, kTileRows, kStrips * kTileColumns});
  }
  visit_kernel_set(queue, [&](auto set) {
    constexpr KernelSet kSet = decltype(set)::value;
    launch_tiles(queue, square_long_kernel, call, squares,
                 SharedBytes::within<kSet, square_stages(kSet) * 2 * kSideBytes>());
  });
}

}  // namespace isobit::gpu
