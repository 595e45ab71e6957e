// The matmul for prefill and large batches, where arithmetic is what takes the time. A block takes
// 128 rows and walks the slices in turn; or, when that would leave the card idle, one slice.

#include "backends/gpu/cuda/kernels/multiply_halves.cuh"

namespace isobit::gpu {
namespace {

constexpr int kBlockTiles = 8;
constexpr int kBlockRows = kBlockTiles * kTileRows;
constexpr int kSumThreads = kBlockRows;

// Of six tilings timed on an H200, this was the fastest for every format: four warps, each with two
// tiles of rows and all of the block's 64 columns.
constexpr int kWarps = 4;
constexpr int kWarpTiles = kBlockTiles / kWarps;
constexpr int kColumnTiles = 8;
constexpr int kBlockColumns = kColumnTiles * kTileColumns;
static_assert(kColumnPadding == kBlockColumns);

template <class Format>
struct WeightStage {
  uint4 codes[kBlockTiles][WeightStep<Format>::kBytes / 16];
  uint2 block_scales[kBlockTiles][8];
};

using ActivationStage = ActivationStep[kColumnTiles];

using Totals = float4[kWarps * kWarp];
constexpr int kTotals = kWarpTiles * kColumnTiles;

// Formats with offsets need the registers that the finished slices' totals would take.
template <class Format, bool kWide>
struct RoomySpace {
  struct Stage {
    WeightStage<Format> weights;
    ActivationStage activations;
  };
  static constexpr int kStages = 3;
  static constexpr bool kHoldsTotals =
      !kWide && Format::kHasOffset &&
      kStages * sizeof(Stage) + kTotals * sizeof(Totals) <= most_shared_bytes(KernelSet::roomy);

  ISOBIT_DEVICE static int copied_tile(int warp, int i) { return warp + i * kWarps; }
  ISOBIT_DEVICE WeightStage<Format>& weights_in(int slot) { return stages[slot].weights; }
  ISOBIT_DEVICE ActivationStage& activations_in(int slot) { return stages[slot].activations; }
  ISOBIT_DEVICE float4& total(float4* own, int i) {
    return kHoldsTotals ? totals[i][threadIdx.x] : own[i];
  }

  Stage stages[kStages];
  Totals totals[kHoldsTotals ? kTotals : 1];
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

template <class Format>
ISOBIT_DEVICE void load_weights(const WeightStage<Format>& stage,
                                StepRegisters<Format> (&registers)[kWarpTiles]) {
#pragma unroll
  for (int i = 0; i < kWarpTiles; ++i) {
    const int tile = warp_index() * kWarpTiles + i;
    registers[i].load(
        reinterpret_cast<const uint8_t*>(stage.codes[tile]),
        WeightStep<Format>::kHasBlockScales ? stage.block_scales[tile][lane_index() / 4] : uint2{},
        [](const auto* from) { return *from; });
  }
}

template <class Format, bool kWide>
ISOBIT_DEVICE void multiply_step(const StepRegisters<Format> (&registers)[kWarpTiles],
                                 const ActivationStage& activations, Accumulators& acc) {
  const int lane = lane_index();
  if constexpr (kJoinsHalvesInFloats<Format, kWide>) {
    multiply_halves(registers, activations, acc);
  } else {
#pragma unroll
    for (int pair = 0; pair < kStepGroups / 2; ++pair) {
      WeightGroup w[kWarpTiles][2];
#pragma unroll
      for (int i = 0; i < 2 * kWarpTiles; ++i)
        w[i / 2][i % 2] = unpack_group(registers[i / 2], 2 * pair + i % 2);
#pragma unroll
      for (int j = 0; j < kColumnTiles; ++j) {
        const ActivationStep& columns = activations[j];
        const ActivationPair x = {
            columns.codes[pair][lane], columns.scales[pair][lane % 4],
            Format::kHasOffset ? columns.scaled_sums[pair][lane % 4] : float4{}};
#pragma unroll
        for (int i = 0; i < 2 * kWarpTiles; ++i) {
          multiply_group<Format, kWide>(w[i % kWarpTiles][i / kWarpTiles], x, i / kWarpTiles,
                                        acc[i % kWarpTiles][j]);
        }
      }
    }
  }
}

// With more than one block along z, each takes one slice and writes to args.slice_sums.
//
// The next kernel starts only once this one's input is ready. If that is a matmul of the same
// input, it can run `beside` this one, on the multiprocessors that the last blocks leave idle.
template <class Format, bool kWide>
__global__ void __launch_bounds__(kWarps* kWarp, 2)
    many_columns_kernel(const __grid_constant__ MatMulArgs args, bool beside) {
  if (kPortable) return;
  using Layout = WeightStep<Format>;
  constexpr int kColumnsPerToken = columns_per_token(kWide);
  extern __shared__ uint4 shared[];
  using Space = Workspace<Format, kWide>;
  constexpr int kStages = Space::kStages;
  auto& space = *reinterpret_cast<Space*>(shared);
  const int tokens = args.rows.header->count;
  const ExpertGroups& groups = args.routing.groups;
  int expert = 0;
  if (groups.pairs != nullptr) {
    wait_for_inputs();
    const ExpertBlock block = groups.blocks[blockIdx.x];
    if (block.count == 0) return;
    expert = block.expert;
  } else if (blockIdx.x * kBlockColumns >= tokens * kColumnsPerToken) {
    return;
  }
  int row_block = blockIdx.y;
  const MatMulArgs::Part& target = find_part(args, kBlockTiles, row_block);
  const DeviceMatrix& matrix = target.matrix;
  const int lane = lane_index();
  const int warp = warp_index();
  const int steps = matrix.steps;
  const int slice_steps = slice_length(matrix.columns) / kStepWeights;
  const bool one_slice = gridDim.z > 1;
  const int first = blockIdx.z * slice_steps;
  const int last = one_slice ? min(first + slice_steps, steps) : steps;

  // Each warp copies whole tiles.
  const uint8_t* weights[kWarpTiles];
  const uint2* block_scales[kWarpTiles];
#pragma unroll
  for (int i = 0; i < kWarpTiles; ++i) {
    const size_t tile =
        expert * matrix.tiles +
        min(row_block * kBlockTiles + Space::copied_tile(warp, i), matrix.tiles - 1);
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
      for (int i = 0; i < kColumnTiles; i += kWarps) {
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

  const int first_tile = warp * kWarpTiles;
  float4 own_totals[kTotals];
  const auto totals = [&](int i) -> float4& { return space.total(own_totals, i); };
#pragma unroll
  for (int i = 0; i < kTotals; ++i) totals(i) = {};
  int slot = 0;
#pragma unroll 1
  for (int step = first; step < last;) {
    Accumulators acc = {};
#pragma unroll 1
    for (const int end = min(step + slice_steps, last); step < end; ++step) {
      await_copies<kStages - 2>();
      const int free_slot = (slot == 0 ? kStages : slot) - 1;
      if constexpr (kKernelSet == KernelSet::roomy) start_copy(step + kStages - 1, free_slot);
      StepRegisters<Format> registers[kWarpTiles];
      load_weights(space.weights_in(slot), registers);
      if constexpr (kKernelSet != KernelSet::roomy) {
        __syncwarp();
        start_copy(step + kStages - 1, free_slot);
      }
      multiply_step<Format, kWide>(registers, space.activations_in(slot), acc);
      slot = slot + 1 == kStages ? 0 : slot + 1;
    }
#pragma unroll
    for (int i = 0; i < kTotals; ++i) {
      const float4 sum = totals(i);
      const auto& more = acc[i / kColumnTiles][i % kColumnTiles];
      totals(i) = {sum.x + more[0][0], sum.y + more[0][1], sum.z + more[1][0], sum.w + more[1][1]};
    }
  }

  const int stride = one_slice ? gridDim.y * kBlockRows : matrix.rows;
  float* out = one_slice
                   ? args.slice_sums + static_cast<size_t>(blockIdx.z) * args.rows.count * stride +
                         blockIdx.y * kBlockRows
                   : target.out + row_block * kBlockRows;
  const int rows = matrix.rows - row_block * kBlockRows;
  // No total is -0, so adding +0 changes nothing.
  float biases[2 * kWarpTiles] = {};
#pragma unroll
  for (int i = 0; i < 2 * kWarpTiles; ++i) {
    const int row = first_tile * kTileRows + i * 8 + lane / 4;
    if (target.bias != nullptr && !one_slice && row < rows)
      biases[i] = target.bias[expert * matrix.rows + row_block * kBlockRows + row];
  }
#pragma unroll
  for (int j = 0; j < kColumnTiles; ++j) {
    const float4 sums[kWarpTiles] = {totals(j), totals(kColumnTiles + j)};
#pragma unroll
    for (int column = 0; column < 2; column += kColumnsPerToken) {
      const int place = (blockIdx.x * kBlockColumns + j * kTileColumns + lane % 4 * 2 + column) /
                        kColumnsPerToken;
      const int token = groups.pairs != nullptr ? groups.pairs[place] : place < tokens ? place : -1;
#pragma unroll
      for (int i = 0; i < 2 * kWarpTiles; ++i) {
        const int row = first_tile * kTileRows + i * 8 + lane / 4;
        if (token >= 0 && row < rows)
          out[static_cast<size_t>(token) * stride + row] =
              part(sums[i / 2], i % 2 * 2 + column) + biases[i];
      }
    }
  }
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

}  // namespace

size_t slice_sums_floats(int multiprocessors) {
  return static_cast<size_t>(multiprocessors) * kMaxSlices * kBlockRows * kBlockColumns;
}

void multiply_many_columns(const Queue& queue, const MatMulArgs& args, int columns) {
  const int row_blocks = count_row_blocks(args, kBlockTiles);
  const int length = args.parts[0].matrix.columns;
  const int column_blocks = divide_up(columns, kBlockColumns);
  const bool idle =
      args.routing.routes == nullptr && row_blocks * column_blocks < queue.multiprocessors;
  // With few columns, slices fill the card better.
  const bool beside = args.follows_sibling && column_blocks >= 4;
  const int slices = idle && !beside ? divide_up(length, slice_length(length)) : 1;
  visit_matmul(args, [&](auto format, auto wide) {
    using Format = decltype(format);
    constexpr bool kWide = decltype(wide)::value;
    static_assert(sizeof(CompactSpace<Format>) <= kSharedBytesOfTwoBlocks);
    const SharedBytes shared = visit_kernel_set(queue, [](auto set) {
      constexpr KernelSet kSet = decltype(set)::value;
      return SharedBytes::within<kSet, sizeof(Workspace<Format, kWide, kSet>)>();
    });
    launch(queue, many_columns_kernel<Format, kWide>, dim3(column_blocks, row_blocks, slices),
           kWarps * kWarp, shared, args, beside);
  });
  if (slices > 1) {
    launch(queue, sum_slices_kernel, dim3(args.rows.count, row_blocks), kSumThreads, {}, args,
           slices);
  }
}

}  // namespace isobit::gpu
