// Float weights times many tokens, where arithmetic is what takes the time. A block takes 128 rows
// and 64 tokens, and a thread 8 of each. It walks the slices in turn, with their total so far in
// the result; or, when that would leave the card idle, it takes one slice.

#include "backends/gpu/cuda/kernels/float_weights.cuh"

namespace isobit::gpu {
namespace {

constexpr int kTiledRows = call::MultiplyFloats::kBlockRows;
constexpr int kTiledTokens = call::MultiplyFloats::kManyTokens;
constexpr int kTiledThreads = kTiledRows;
constexpr int kTiledResident = 3;
// Elements of a row between two barriers.
constexpr int kDepth = 16;

struct FloatStage {
  float4 weights[kDepth][kTiledRows / 4];
  float4 inputs[kDepth][kTiledTokens / 4 + 1];
};

// A thread's share of a stage, on its way from global memory: one row, and a part of two tokens.
template <class Format>
class StageLoader {
 public:
  ISOBIT_DEVICE StageLoader(const call::MultiplyFloats& args, const DeviceMatrix& matrix,
                            const ExpertBlock& block, int first_row)
      : row_(float_row(matrix, block.expert,
                       min(first_row + static_cast<int>(threadIdx.x), matrix.rows - 1))),
        tokens_{input_row(args, block, own_token(0)), input_row(args, block, own_token(1))},
        columns_(matrix.columns) {}

  // Past the row's end both sides are zero, which changes no sum.
  ISOBIT_DEVICE void load(int start) {
    const uint4* from = row_ + static_cast<unsigned>(start) / kPerStep * kWarp;
    const int at = start + own_element();
    if (columns_ % 4 == 0 && start + kDepth <= columns_) {
#pragma unroll
      for (int i = 0; i < kSteps; ++i) weights_[i] = from[i * kWarp];
#pragma unroll
      for (int i = 0; i < 2; ++i) inputs_[i] = *reinterpret_cast<const float4*>(tokens_[i] + at);
      return;
    }
#pragma unroll
    for (int i = 0; i < kSteps; ++i)
      weights_[i] = start + i * kPerStep < columns_ ? from[i * kWarp] : uint4{};
#pragma unroll
    for (int i = 0; i < 2; ++i)
      inputs_[i] = at < columns_ ? load_four(tokens_[i], at, columns_) : float4{};
  }

  ISOBIT_DEVICE void store(FloatStage& stage) const {
#pragma unroll
    for (int i = 0; i < kDepth; ++i)
      (&stage.weights[i]->x)[threadIdx.x] = weight_in<Format>(weights_[i / kPerStep], i % kPerStep);
#pragma unroll
    for (int i = 0; i < 8; ++i)
      (&stage.inputs[own_element() + i % 4]->x)[own_token(i / 4)] = part(inputs_[i / 4], i % 4);
  }

 private:
  static constexpr int kPerStep = kFloatsPerStep<Format>;
  static constexpr int kSteps = kDepth / kPerStep;

  static ISOBIT_DEVICE int own_token(int i) { return i * kTiledTokens / 2 + threadIdx.x / 4; }
  static ISOBIT_DEVICE int own_element() { return threadIdx.x % 4 * 4; }

  const uint4* row_;
  const float* tokens_[2];
  int columns_;
  uint4 weights_[kSteps];
  float4 inputs_[2];
};

// With more than one block along z, each takes one slice and writes to args.slice_sums.
template <class Format>
__global__ void __launch_bounds__(kTiledThreads, kTiledResident)
    tiled_floats_kernel(const __grid_constant__ call::MultiplyFloats args) {
  __shared__ FloatStage stages[2];
  let_next_kernel_start();
  const ExpertBlock block = token_block(args, blockIdx.x, kTiledTokens);
  if (block.count == 0) return;
  int row_block = blockIdx.y;
  const MatMulArgs::Part& target = find_part(args, kTiledRows / kWarp, row_block);
  const DeviceMatrix& matrix = target.matrix;
  const int slice = slice_length(matrix.columns);
  const bool one_slice = gridDim.z > 1;
  const int first = blockIdx.z * slice;
  const int last = one_slice ? min(first + slice, matrix.columns) : matrix.columns;
  // In fours, with a second four 8 or 4 further on. Lanes that are 1 or 2 apart share an operand,
  // which halves the cost of reading it.
  const int own_rows = warp_index() % 2 * 16 + lane_index() / 2 % 8;
  const int own_tokens = warp_index() / 2 * 8 + lane_index() / 16 * 2 + lane_index() % 2;
  const bool idle = warp_index() / 2 * kTiledTokens / 2 >= block.count;

  StageLoader<Format> loader(args, matrix, block, row_block * kTiledRows);
  wait_for_inputs();
  loader.load(first);
#pragma unroll 1
  for (int start = first; start < last;) {
    const bool has_total = start > first;
    float acc[8][8] = {};
#pragma unroll 1
    for (const int end = min(start + slice, last); start < end; start += kDepth) {
      FloatStage& stage = stages[start / kDepth & 1];
      loader.store(stage);
      if (start + kDepth < last) loader.load(start + kDepth);
      __syncthreads();
      if (idle) continue;
#pragma unroll
      for (int k = 0; k < kDepth; ++k) {
        const float4 w[2] = {stage.weights[k][own_rows], stage.weights[k][own_rows + 8]};
        const float4 x[2] = {stage.inputs[k][own_tokens], stage.inputs[k][own_tokens + 4]};
#pragma unroll
        for (int i = 0; i < 64; ++i) {
          const int token = i / 8;
          const int row = token % 2 == 0 ? i % 8 : 7 - i % 8;
          acc[token][row] =
              fused(part(w[row / 4], row % 4), part(x[token / 4], token % 4), acc[token][row]);
        }
      }
    }

    const int width = one_slice ? gridDim.y * kTiledRows : matrix.rows;
    float* out = one_slice
                     ? args.slice_sums + static_cast<size_t>(blockIdx.z) * args.rows.count * width
                     : target.out;
    const float* bias = one_slice || start < last ? nullptr : target.bias;
#pragma unroll
    for (int half = 0; half < 2; ++half) {
      const int row = (one_slice ? blockIdx.y : row_block) * kTiledRows + 4 * (own_rows + 8 * half);
      if (row >= width) break;
      // No total is -0, so adding +0 changes nothing.
      const float4 biases =
          bias == nullptr ? float4{} : load_four(bias + block.expert * width, row, width);
#pragma unroll
      for (int first_token = 0; first_token < 8; first_token += 4) {
        float* rows[4];
        float4 totals[4];
        const int place = 4 * (own_tokens + first_token);
#pragma unroll
        for (int i = 0; i < 4; ++i) {
          const size_t token =
              token_at(args.routing, block.first + min(place + i, block.count - 1));
          rows[i] = out + token * width;
          totals[i] =
              has_total && place + i < block.count ? load_four(rows[i], row, width) : float4{};
        }
#pragma unroll
        for (int i = 0; i < 4; ++i) {
          const float* sums = &acc[first_token + i][4 * half];
          const float4 total = map_four(totals[i], {sums[0], sums[1], sums[2], sums[3]}, Plus{});
          if (place + i < block.count)
            store_four(rows[i], row, width, map_four(total, biases, Plus{}));
        }
      }
    }
  }
}

// A warp takes one token.
__global__ void __launch_bounds__(kTiledThreads)
    sum_float_slices_kernel(const __grid_constant__ MatMulArgs args, int slices) {
  let_next_kernel_start();
  const size_t token = blockIdx.x * (kTiledThreads / kWarp) + warp_index();
  int row_block = blockIdx.y;
  const MatMulArgs::Part& target = find_part(args, kTiledRows / kWarp, row_block);
  const int rows = target.matrix.rows;
  const int row = row_block * kTiledRows + 4 * lane_index();
  if (token >= args.rows.header->count || row >= rows) return;
  const size_t stride = gridDim.y * kWarp;
  const float4* sums = reinterpret_cast<const float4*>(args.slice_sums) + token * stride +
                       blockIdx.y * kWarp + lane_index();
  const float4 biases = target.bias == nullptr ? float4{} : load_four(target.bias, row, rows);
  wait_for_inputs();
  float4 total{};
#pragma unroll
  for (int slice = 0; slice < kMaxSlices; ++slice)
    total =
        map_four(total, slice < slices ? sums[slice * args.rows.count * stride] : float4{}, Plus{});
  store_four(target.out + token * rows, row, rows, map_four(total, biases, Plus{}));
}

}  // namespace

void multiply_floats_in_tiles(const Queue& queue, const call::MultiplyFloats& call) {
  const int row_blocks = count_row_blocks(call, kTiledRows / kWarp);
  const int token_blocks = most_token_blocks(call, kTiledTokens);
  const int length = call.parts[0].matrix.columns;
  const int all_slices = divide_up(length, slice_length(length));
  const size_t sums = static_cast<size_t>(all_slices) * call.rows.count * row_blocks * kTiledRows;
  const bool splits = call.routing.routes == nullptr && sums <= call.slice_floats &&
                      row_blocks * token_blocks < kTiledResident * queue.multiprocessors;
  const int slices = splits ? all_slices : 1;
  visit_float_format(call, [&](auto format) {
    launch(queue, tiled_floats_kernel<decltype(format)>, dim3(token_blocks, row_blocks, slices),
           kTiledThreads, {}, call);
  });
  if (slices > 1) {
    const MatMulArgs& args = call;
    launch(queue, sum_float_slices_kernel,
           dim3(divide_up(call.rows.count, kTiledThreads / kWarp), row_blocks), kTiledThreads, {},
           args, slices);
  }
}

}  // namespace isobit::gpu
