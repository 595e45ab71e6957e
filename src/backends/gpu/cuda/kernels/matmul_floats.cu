// Float weights times few tokens, where reading the weights is what takes the time. A lane takes
// one row, and a warp one slice.

#include "backends/gpu/cuda/kernels/float_weights.cuh"

namespace isobit::gpu {
namespace {

template <class Format, int kTokens>
__global__ void __launch_bounds__(kMaxSlices* kWarp, 2)
    floats_kernel(const __grid_constant__ call::MultiplyFloats args, int token_blocks) {
  constexpr int kPerStep = kFloatsPerStep<Format>;
  // Steps that are read at once. One batch is on its way while the other is multiplied.
  constexpr int kFloatBatch = kTokens == 1 ? 8 : 32 / kPerStep;
  constexpr int kFours = kFloatBatch * kPerStep / 4;
  // Read from global memory, inputs would queue behind the weights being fetched.
  __shared__ float4 windows[kMaxSlices][2][kFours][kTokens];
  __shared__ float slice_sums[kMaxSlices][kTokens][kWarp];
  let_next_kernel_start();
  const ExpertBlock block = token_block(args, blockIdx.x % token_blocks, kTokens);
  if (block.count == 0) return;
  int tile = blockIdx.x / token_blocks;
  const MatMulArgs::Part& target = find_part(args, 1, tile);
  const DeviceMatrix& matrix = target.matrix;
  const int lane = lane_index();
  const int columns = matrix.columns;
  const int slice_steps = slice_length(columns) / kPerStep;
  const int first = warp_index() * slice_steps;
  const int last = min(first + slice_steps, matrix.steps);
  const uint4* weights = float_row(matrix, block.expert, tile * kWarp + lane);
  const float* x = input_row(args, block, lane % kTokens);
  auto& window = windows[warp_index()];

  // Past the row's end both sides are zero, which changes no sum.
  uint4 batches[2][kFloatBatch];
  const auto read_weights = [&](int turn, int start) {
#pragma unroll
    for (int i = 0; i < kFloatBatch; ++i)
      batches[turn][i] = start + i < last ? __ldcs(weights + (start + i) * kWarp) : uint4{};
  };
  const auto copy_inputs = [&](int turn, int start) {
#pragma unroll
    for (int i = 0; i < kFours; i += kWarp / kTokens) {
      const int four = i + lane / kTokens;
      const int at = start * kPerStep + 4 * four;
      if (four >= kFours || start >= last) break;
      float4& to = window[turn][four][lane % kTokens];
      if (columns % 4 == 0 && at < columns) {
        copy_vector_async(&to, x + at);
      } else {
        to = at < columns ? load_four(x, at, columns) : float4{};
      }
    }
    commit_copies();
  };
  read_weights(0, first);
  read_weights(1, first + kFloatBatch);
  wait_for_inputs();
  copy_inputs(0, first);
  copy_inputs(1, first + kFloatBatch);

  float acc[kTokens] = {};
#pragma unroll 1
  for (int start = first; start < last;) {
#pragma unroll
    for (int turn = 0; turn < 2; ++turn, start += kFloatBatch) {
      if (start >= last) break;
      await_own_copies<1>();
#pragma unroll
      for (int i = 0; i < 4 * kFours; i += 4) {
#pragma unroll
        for (int token = 0; token < kTokens; ++token) {
          const float4 four = window[turn][i / 4][token];
#pragma unroll
          for (int j = 0; j < 4; ++j) {
            acc[token] = fused(weight_in<Format>(batches[turn][i / kPerStep], i % kPerStep + j),
                               part(four, j), acc[token]);
          }
        }
      }
      __syncwarp();
      copy_inputs(turn, start + 2 * kFloatBatch);
      read_weights(turn, start + 2 * kFloatBatch);
    }
  }

#pragma unroll
  for (int token = 0; token < kTokens; ++token) slice_sums[warp_index()][token][lane] = acc[token];
  __syncthreads();
  const int slices = blockDim.x / kWarp;
  const int row = tile * kWarp + lane;
  for (int i = warp_index(); i < block.count && row < matrix.rows; i += slices) {
    float total = 0;
    for (int slice = 0; slice < slices; ++slice) total += slice_sums[slice][i][lane];
    store_product(target, token_at(args.routing, block.first + i), row, total, block.expert);
  }
}

template <class Format, int kTokens>
void launch_floats(const Queue& queue, const call::MultiplyFloats& call) {
  const int token_blocks = most_token_blocks(call, kTokens);
  const int length = call.parts[0].matrix.columns;
  launch(queue, floats_kernel<Format, kTokens>, count_row_blocks(call, 1) * token_blocks,
         divide_up(length, slice_length(length)) * kWarp, {}, call, token_blocks);
}

}  // namespace

void enqueue(const Queue& queue, const call::MultiplyFloats& call) {
  constexpr int kFewTokens = call::MultiplyFloats::kFewTokens;
  if (fits_router_kernel(queue, call)) return multiply_router(queue, call);
  if (call.norm.gain != nullptr) enqueue(queue, call.norm);
  const ExpertGroups& groups = call.routing.groups;
  const bool routed = call.routing.routes != nullptr;
  const int tiles = count_row_blocks(call, 1);
  // A matrix as small as a router is all latency, so it wants many blocks with little to do.
  const auto is_small = [&](int most_products) {
    return !routed && call.parts[0].matrix.type == TensorType::f32 && tiles > 1 &&
           tiles * call.rows.count <= most_products * queue.multiprocessors;
  };
  if (routed ? groups.block_places > kFewTokens
             : call.rows.count > 2 * kFewTokens && !is_small(3 * kFewTokens))
    return multiply_floats_in_tiles(queue, call);
  if (call.rows.count > 1 && is_small(4)) return launch_floats<F32, 2>(queue, call);
  visit_float_format(call, [&](auto format) {
    if (routed ? groups.pairs == nullptr : call.rows.count == 1)
      return launch_floats<decltype(format), 1>(queue, call);
    launch_floats<decltype(format), kFewTokens>(queue, call);
  });
}

}  // namespace isobit::gpu
