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

// The same for many short rows, with a block for each, which reads it only once.
constexpr int kFewRows = 16;
constexpr int kRowVectors = 4;  // of a thread
constexpr int kShortRow = 4 * kRowVectors * kNormThreads;

template <bool kAdds>
__global__ void __launch_bounds__(kNormThreads, 4)
    short_norm_kernel(const __grid_constant__ NormArgs args, float epsilon) {
  __shared__ float lane_sums[kSquareLanes];
  __shared__ float4 values[kRowVectors][kNormThreads];
  let_next_kernel_start();
  const int row = blockIdx.x;
  const int width = args.width;
  const size_t start = static_cast<size_t>(row) * width;
  const auto place = [](int i) { return 4 * (i * kNormThreads + static_cast<int>(threadIdx.x)); };
  const auto read = [&](const float* from, int i) {
    return place(i) < width ? *reinterpret_cast<const float4*>(from + place(i)) : float4{};
  };
  float4 gains[kRowVectors];
#pragma unroll
  for (int i = 0; i < kRowVectors; ++i) gains[i] = read(args.gain, i);
  if (row >= args.rows.header->count) return;
  wait_for_inputs();

  float4 x[kRowVectors];
#pragma unroll
  for (int i = 0; i < kRowVectors; ++i) {
    x[i] = read(args.a + start, i);
    if (kAdds) x[i] = map_four(x[i], read(args.b + start, i), Plus{});
  }
#pragma unroll
  for (int i = 0; i < kRowVectors; ++i) values[i][threadIdx.x] = x[i];
  __syncthreads();
  float squares = 0;
#pragma unroll
  for (int at = 0; at < kShortRow; at += kNormThreads) {
    const float value = reinterpret_cast<const float*>(values)[at + threadIdx.x];
    squares = fused(value, value, squares);
  }
  const float factor = rms_factor(sum_across_block(squares, lane_sums), width, epsilon);
#pragma unroll
  for (int i = 0; i < kRowVectors; ++i) {
    if (place(i) >= width) break;
    if (kAdds) store_four(args.sum + start, place(i), width, x[i]);
    store_output(args.out, row, place(i), width,
                 map_four(x[i], gains[i], [&](float a, float g) { return a * factor * g; }));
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
  if constexpr (!kIsHip) {
    if (normalize_in_clusters(queue, call)) return;
  }
  if (call.mix.may_wait) enqueue(queue, call::MixExperts{call.mix, call.mix.chosen});
  const NormArgs& args = call;
  if (args.rows.count > kFewRows && args.width % 4 == 0 && args.width <= kShortRow) {
    return launch(queue, args.b != nullptr ? short_norm_kernel<true> : short_norm_kernel<false>,
                  args.rows.count, kNormThreads, {}, args, call.epsilon);
  }
  const int shares =
      args.rows.count < queue.multiprocessors ? divide_up(args.width, 4 * kNormThreads) : 1;
  launch(queue, args.b != nullptr ? norm_kernel<true> : norm_kernel<false>,
         dim3(args.rows.count, shares), kNormThreads, {}, args, call.epsilon);
}

}  // namespace isobit::gpu
