// The experts' matmul for decoding. Which weights to read is known only at the last moment, so all
// are asked for at once: a block takes one tile for one pair, and each of its warps one slice.

#include "backends/gpu/cuda/kernels/multiply_group.cuh"

namespace isobit::gpu {
namespace {

// Steps are read in batches of a K-quant's block.
constexpr int kBatch = 2;
constexpr int kPairs = kStepGroups / 2;

// Two groups of one token, as the first column or two.
template <class Format, bool kWide>
ISOBIT_DEVICE ActivationPair load_token(const ActivationStep& step, int pair, int column) {
  const auto own = [&](const float4& both) {
    const float* first = &both.x + column % 2;
    return float4{first[0], 0, first[2], 0};
  };
  const int lane = lane_index() % (kWide ? 8 : 4);
  return {step.codes[pair][column * 4 + lane], own(step.scales[pair][column / 2]),
          Format::kHasOffset ? own(step.scaled_sums[pair][column / 2]) : float4{}};
}

template <class Format, bool kWide>
__global__ void __launch_bounds__(kMaxSlices* kWarp, 3)
    pair_kernel(const __grid_constant__ MatMulArgs args) {
  if (kPortable) return;
  using Layout = WeightStep<Format>;
  __shared__ float slice_sums[kMaxSlices][kTileRows];
  let_next_kernel_start();
  const int pair = blockIdx.y;
  if (pair >= args.rows.header->count * args.routing.chosen) return;
  int tile = blockIdx.x;
  const MatMulArgs::Part& target = find_part(args, 1, tile);
  const DeviceMatrix& matrix = target.matrix;
  const int slice_steps = slice_length(matrix.columns) / kStepWeights;
  const int first = warp_index() * slice_steps;
  const int last = min(first + slice_steps, matrix.steps);
  const int column = pair / args.routing.pairs_per_input * columns_per_token(kWide);
  const ActivationStep* activations = args.input.data + column / kTileColumns * matrix.steps;
  wait_for_inputs();
  const int expert = expert_of(args.routing, pair);
  const size_t tile_start = (static_cast<size_t>(expert) * matrix.tiles + tile) * matrix.steps;

  float acc[2][2] = {};
#pragma unroll 1
  for (int step = first; step < last; step += kBatch) {
    const size_t at = tile_start + step;
    const uint2 scales = Layout::kHasBlockScales
                             ? __ldg(block_scales_of(matrix) + at / 2 * 8 + lane_index() / 4)
                             : uint2{};
    StepRegisters<Format> batch[kBatch];
#pragma unroll
    for (int i = 0; i < kBatch; ++i) {
      batch[i].load(matrix.data + (at + i) * Layout::kBytes, scales,
                    [](const auto* from) { return __ldcs(from); });
    }
    ActivationPair x[kBatch * kPairs];
#pragma unroll
    for (int i = 0; i < kBatch * kPairs; ++i)
      x[i] = load_token<Format, kWide>(activations[step + i / kPairs], i % kPairs,
                                       column % kTileColumns);
#pragma unroll
    for (int i = 0; i < kBatch * kStepGroups; ++i) {
      if (!Layout::kHasBlockScales && i == kStepGroups && step + 1 == last) break;
      multiply_group<Format, kWide, true>(unpack_group(batch[i / kStepGroups], i % kStepGroups),
                                          x[i / 2], i % kStepGroups, acc);
    }
  }

  if (lane_index() % 4 == 0) {
    slice_sums[warp_index()][lane_index() / 4] = acc[0][0];
    slice_sums[warp_index()][8 + lane_index() / 4] = acc[1][0];
  }
  __syncthreads();
  if (threadIdx.x >= kTileRows) return;
  float total = 0;
  for (int slice = 0; slice < blockDim.x / kWarp; ++slice) total += slice_sums[slice][threadIdx.x];
  store_product(target, pair, tile * kTileRows + threadIdx.x, total, expert);
}

}  // namespace

void multiply_experts(const Queue& queue, const MatMulArgs& args) {
  const int pairs = args.rows.count * args.routing.chosen;
  if (args.routing.groups.pairs != nullptr) {
    const int blocks = most_expert_blocks(args.rows.count, args.routing);
    return multiply_many_columns(queue, args, blocks * kColumnPadding);
  }
  const int length = args.parts[0].matrix.columns;
  visit_matmul(args, [&](auto format, auto wide) {
    launch(queue, pair_kernel<decltype(format), decltype(wide)::value>,
           dim3(count_row_blocks(args, 1), pairs), divide_up(length, slice_length(length)) * kWarp,
           {}, args);
  });
}

}  // namespace isobit::gpu
