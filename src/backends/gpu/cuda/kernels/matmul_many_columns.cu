// The matmul for prefill and large batches, where arithmetic is what takes the time.

#include "backends/gpu/cuda/kernels/column_block.cuh"
#include "backends/gpu/cuda/kernels/multiply_step.cuh"

namespace isobit::gpu {
namespace {

constexpr int kSumThreads = kBlockRows;

using ActivationStage = ActivationStep[kColumnTiles];

// Formats with offsets need the registers that the finished slices' totals would take.
template <class Format, bool kWide>
struct RoomySpace {
  struct Stage {
    WeightStage<Format> weights;
    ActivationStage activations;
  };
  static constexpr int kStages = 3;
  static constexpr bool kHoldsTotals = !kWide && Format::kHasOffset &&
                                       kStages * sizeof(Stage) + kTotals * sizeof(BlockTotals) <=
                                           most_shared_bytes(KernelSet::roomy);

  ISOBIT_DEVICE static int copied_tile(int warp, int i) { return warp + i * kBlockWarps; }
  ISOBIT_DEVICE WeightStage<Format>& weights_in(int slot) { return stages[slot].weights; }
  ISOBIT_DEVICE ActivationStage& activations_in(int slot) { return stages[slot].activations; }
  ISOBIT_DEVICE float4& total(float4* own, int i) {
    return kHoldsTotals ? totals[i][threadIdx.x] : own[i];
  }

  Stage stages[kStages];
  BlockTotals totals[kHoldsTotals ? kTotals : 1];
};

// A warp copies the tiles that it multiplies, so they can leave for its registers and be replaced
// with no barrier.
template <class Format>
struct CompactSpace {
  static constexpr int kStages = 2;

  ISOBIT_DEVICE static int copied_tile(int warp, int i) { return warp * kWarpTiles + i; }
  ISOBIT_DEVICE WeightStage<Format>& weights_in(int /*slot*/) { return weights; }
  ISOBIT_DEVICE ActivationStage& activations_in(int slot) { return activations[slot]; }
  ISOBIT_DEVICE float4& total(float4* own, int i) { return own[i]; }

  WeightStage<Format> weights;
  ActivationStage activations[kStages];
};

template <class Format, bool kWide, KernelSet kSet = kKernelSet>
using Workspace =
    std::conditional_t<kSet == KernelSet::roomy, RoomySpace<Format, kWide>, CompactSpace<Format>>;

using Accumulators = float[kWarpTiles][kColumnTiles][2][2];

// The next kernel starts only once this one's input is ready. If that is a matmul of the same
// input, it can run `beside` this one, on the multiprocessors that the last blocks leave idle.
template <class Format, bool kWide>
__global__ void __launch_bounds__(kBlockWarps* kWarp, 2)
    many_columns_kernel(const __grid_constant__ MatMulArgs args, bool beside) {
  if (kPortable) return;
  using Layout = WeightStep<Format>;
  extern __shared__ uint4 shared[];
  using Space = Workspace<Format, kWide>;
  constexpr int kStages = Space::kStages;
  auto& space = *reinterpret_cast<Space*>(shared);
  const ColumnBlock<kWide> block(args, gridDim, blockIdx);
  if (block.columns <= 0) return;
  const DeviceMatrix& matrix = block.target.matrix;
  const int lane = lane_index();
  const int warp = warp_index();
  const int steps = matrix.steps;
  const int first = block.first;
  const int last = block.last;

  // Each warp copies whole tiles.
  const uint8_t* weights[kWarpTiles];
  const uint2* block_scales[kWarpTiles];
#pragma unroll
  for (int i = 0; i < kWarpTiles; ++i) {
    const size_t tile = block.tile(Space::copied_tile(warp, i));
    weights[i] = matrix.data + tile * steps * Layout::kBytes;
    block_scales[i] = block_scales_of(matrix) + tile * (steps / 2) * 8;
    prefetch(weights[i] + first * Layout::kBytes, min(last - first, 4) * Layout::kBytes, lane,
             kWarp);
  }
  const ActivationStep* activations = args.input.data + (blockIdx.x * kColumnTiles + warp) * steps;
  const auto start_copy = [&](int step, int slot) {
    WeightStage<Format>& stage = space.weights_in(slot);
    if (step < last) {
#pragma unroll
      for (int i = 0; i < kWarpTiles; ++i) {
        const int tile = Space::copied_tile(warp, i);
        copy_async<Layout::kBytes, kWarp>(stage.codes[tile], weights[i] + step * Layout::kBytes,
                                          lane);
        if constexpr (Layout::kHasBlockScales) {
          copy_async<8 * sizeof(uint2), kWarp>(stage.block_scales[tile],
                                               block_scales[i] + step / 2 * 8, lane);
        }
      }
      constexpr int kUsed =
          Format::kHasOffset ? sizeof(ActivationStep) : offsetof(ActivationStep, scaled_sums);
#pragma unroll
      for (int i = 0; i < kColumnTiles; i += kBlockWarps) {
        copy_async<kUsed, kWarp>(&space.activations_in(slot)[warp + i],
                                 activations + i * steps + step, lane);
      }
    }
    commit_copies();
  };
  if (!beside) wait_for_inputs();
  let_next_kernel_start();
#pragma unroll
  for (int slot = 0; slot + 1 < kStages; ++slot) start_copy(first + slot, slot);

  float4 own_totals[kTotals];
  const auto totals = [&](int i) -> float4& { return space.total(own_totals, i); };
#pragma unroll
  for (int i = 0; i < kTotals; ++i) totals(i) = {};
  int slot = 0;
#pragma unroll 1
  for (int step = first; step < last;) {
    Accumulators acc = {};
#pragma unroll 1
    for (const int end = min(step + block.slice_steps, last); step < end; ++step) {
      await_copies<kStages - 2>();
      const int free_slot = (slot == 0 ? kStages : slot) - 1;
      if constexpr (kKernelSet == KernelSet::roomy) start_copy(step + kStages - 1, free_slot);
      StepRegisters<Format> registers[kWarpTiles];
      space.weights_in(slot).load(registers);
      if constexpr (kKernelSet != KernelSet::roomy) {
        __syncwarp();
        start_copy(step + kStages - 1, free_slot);
      }
      multiply_step<Format, kWide>(registers, space.activations_in(slot), acc);
      slot = slot + 1 == kStages ? 0 : slot + 1;
    }
    add_slice(acc, totals);
  }

  block.store(totals);
  if (beside) wait_for_inputs();
}

__global__ void sum_slices_kernel(const __grid_constant__ MatMulArgs args, int slices) {
  let_next_kernel_start();
  const int token = blockIdx.x;
  int row_block = blockIdx.y;
  const MatMulArgs::Part& target = find_part(args, kBlockTiles, row_block);
  const int row = row_block * kBlockRows + threadIdx.x;
  if (token >= args.rows.header->count || row >= target.matrix.rows) return;
  const size_t stride = gridDim.y * kBlockRows;
  const float* sums = args.slice_sums + token * stride + blockIdx.y * kBlockRows + threadIdx.x;
  wait_for_inputs();
  float total = 0;
#pragma unroll
  for (int slice = 0; slice < kMaxSlices; ++slice) {
    total += slice < slices ? sums[slice * args.rows.count * stride] : 0.0f;
  }
  store_product(target, token, row, total);
}

void launch_many_columns(const Queue& queue, const MatMulArgs& args, dim3 grid, bool beside) {
  visit_matmul(args, [&](auto format, auto wide) {
    using Format = decltype(format);
    constexpr bool kWide = decltype(wide)::value;
    static_assert(sizeof(CompactSpace<Format>) <= kSharedBytesOfTwoBlocks);
    const SharedBytes shared = visit_kernel_set(queue, [](auto set) {
      constexpr KernelSet kSet = decltype(set)::value;
      return SharedBytes::within<kSet, sizeof(Workspace<Format, kWide, kSet>)>();
    });
    launch(queue, many_columns_kernel<Format, kWide>, grid, kBlockWarps * kWarp, shared, args,
           beside);
  });
}

}  // namespace

size_t slice_sums_floats(int multiprocessors) {
  return static_cast<size_t>(multiprocessors) * kMaxSlices * kBlockRows * kBlockColumns;
}

void multiply_many_columns(const Queue& queue, const MatMulArgs& args, int columns) {
  const int row_blocks = count_row_blocks(args, kBlockTiles);
  const int length = args.parts[0].matrix.columns;
  const int column_blocks = divide_up(columns, kBlockColumns);
  const bool teams = has_teams(args);
  const bool idle = args.routing.routes == nullptr &&
                    row_blocks * column_blocks < queue.multiprocessors * (teams ? 3 : 4) / 4;
  // With few columns, slices fill the card better.
  const bool beside = args.follows_sibling && column_blocks >= 4;
  const int slices = idle && !beside ? divide_up(length, slice_length(length)) : 1;
  if (teams && slices == 1 && args.gated.data != nullptr && !args.gated.wide) {
    const int gated_blocks = divide_up(2 * args.parts[0].matrix.tiles, kBlockTiles);
    return multiply_in_teams(queue, args, dim3(column_blocks, gated_blocks), beside);
  }
  MatMulArgs plain = args;
  plain.gated = {};
  (teams ? multiply_in_teams : launch_many_columns)(
      queue, plain, dim3(column_blocks, row_blocks, slices), beside);
  if (slices > 1) {
    launch(queue, sum_slices_kernel, dim3(args.rows.count, row_blocks), kSumThreads, {}, args,
           slices);
  }
  enqueue_gating(queue, args);
}

}  // namespace isobit::gpu
