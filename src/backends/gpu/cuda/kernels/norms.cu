// The norms of whole rows.

#include "backends/gpu/cuda/kernels/row_output.cuh"
#include "backends/gpu/cuda/kernels/sum_across_block.cuh"

namespace isobit::gpu {
namespace {

constexpr int kNormThreads = 256;

static_assert(kNormThreads == kSquareLanes);

// Every block of a row sums all of its squares, a thread to a lane, and then finishes its share.
template <bool kAdds>
__global__ void __launch_bounds__(kNormThreads)
    norm_kernel(const __grid_constant__ NormArgs args, float epsilon) {
  constexpr int kBatch = 16;
  __shared__ float lane_sums[kSquareLanes];
  let_next_kernel_start();
  const int row = blockIdx.x;
  if (row >= args.rows.header->count) return;
  const int width = args.width;
  const size_t start = static_cast<size_t>(row) * width;
  const auto read = [&](int at) {
    const float4 a = load_four(args.a + start, at, width);
    return kAdds ? map_four(a, load_four(args.b + start, at, width), Plus{}) : a;
  };
  int at = 4 * (blockIdx.y * kNormThreads + threadIdx.x);
  float4 gain = load_four(args.gain, at < width ? at : 0, width);
  wait_for_inputs();

  float squares = 0;
  for (int first = threadIdx.x; first < width; first += kBatch * kNormThreads) {
    float a[kBatch];
    float b[kBatch];
#pragma unroll
    for (int i = 0; i < kBatch; ++i) {
      const bool inside = first + i * kNormThreads < width;
      a[i] = inside ? (args.a + start + first)[i * kNormThreads] : 0.0f;
      b[i] = inside && kAdds ? (args.b + start + first)[i * kNormThreads] : 0.0f;
    }
#pragma unroll
    for (int i = 0; i < kBatch; ++i) squares = fused(a[i] + b[i], a[i] + b[i], squares);
  }
  float4 x = read(at < width ? at : 0);
  const float factor = rms_factor(sum_across_block(squares, lane_sums), width, epsilon);

  while (at < width) {
    if (kAdds) store_four(args.sum + start, at, width, x);
    store_output(args.out, row, at, width,
                 map_four(x, gain, [&](float a, float g) { return a * factor * g; }));
    at += 4 * kNormThreads * gridDim.y;
    if (at >= width) break;
    x = read(at);
    gain = load_four(args.gain, at, width);
  }
}

__global__ void __launch_bounds__(kNormThreads)
    layer_norm_kernel(const __grid_constant__ NormArgs args, float epsilon) {
  __shared__ float lane_sums[2][kSquareLanes];
  let_next_kernel_start();
  const int row = blockIdx.x;
  if (row >= args.rows.header->count) return;
  const int width = args.width;
  const float* x = args.a + static_cast<size_t>(row) * width;
  wait_for_inputs();
  float sum = 0;
  for (int i = threadIdx.x; i < width; i += kNormThreads) sum += x[i];
  const float mean = sum_across_block(sum, lane_sums[0]) / static_cast<float>(width);
  float squares = 0;
  for (int i = threadIdx.x; i < width; i += kNormThreads)
    squares = fused(x[i] - mean, x[i] - mean, squares);
  const float factor = rms_factor(sum_across_block(squares, lane_sums[1]), width, epsilon);
  for (int at = 4 * threadIdx.x; at < width; at += 4 * kNormThreads) {
    const float4 four = load_four(x, at, width);
    const float4 gain = load_four(args.gain, at, width);
    const float4 bias = load_four(args.bias, at, width);
    const auto element = [&](int i) {
      return fused((part(four, i) - mean) * factor, part(gain, i), part(bias, i));
    };
    store_output(args.out, row, at, width, {element(0), element(1), element(2), element(3)});
  }
}

}  // namespace

void enqueue(const Queue& queue, const call::LayerNorm& call) {
  const NormArgs& args = call;
  launch(queue, layer_norm_kernel, args.rows.count, kNormThreads, {}, args, call.epsilon);
}

void enqueue(const Queue& queue, const call::RmsNorm& call) {
  const NormArgs& args = call;
  const int shares =
      args.rows.count < queue.multiprocessors ? divide_up(args.width, 4 * kNormThreads) : 1;
  launch(queue, args.b != nullptr ? norm_kernel<true> : norm_kernel<false>,
         dim3(args.rows.count, shares), kNormThreads, {}, args, call.epsilon);
}

}  // namespace isobit::gpu
