// The ops that take each row by itself.

#include "backends/gpu/kernels/row_output.cuh"

namespace isobit::gpu {
namespace {

constexpr int kThreads = 256;

template <RowOp kOp>
__global__ void map_kernel(Rows rows, const float* a, const float* b, int width, RowOutput out) {
  let_next_kernel_start();
  const int row = blockIdx.x;
  const int at = 4 * (blockIdx.y * kThreads + threadIdx.x);
  if (row >= rows.header->count || at >= width) return;
  const size_t start =
      static_cast<size_t>(kOp == RowOp::select ? rows.info[row].source : row) * width;
  wait_for_inputs();
  float4 x = load_four(a + start, at, width);
  if constexpr (kOp == RowOp::add) x = map_four(x, load_four(b + start, at, width), Plus{});
  if constexpr (kOp == RowOp::swiglu) {
    x = map_four(x, load_four(b + start, at, width),
                 [](float gate, float up) { return swiglu(gate, up); });
  }
  store_output(out, row, at, width, x);
}

// Every block of a row sums all of its squares, a thread to a lane, and then finishes its share.
template <bool kAdds>
__global__ void __launch_bounds__(kThreads) norm_kernel(const __grid_constant__ NormArgs args) {
  static_assert(kThreads == kSquareLanes);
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
  int at = 4 * (blockIdx.y * kThreads + threadIdx.x);
  float4 gain = load_four(args.gain, at < width ? at : 0, width);
  wait_for_inputs();

  float squares = 0;
  for (int first = threadIdx.x; first < width; first += kBatch * kThreads) {
    float a[kBatch];
    float b[kBatch];
#pragma unroll
    for (int i = 0; i < kBatch; ++i) {
      const bool inside = first + i * kThreads < width;
      a[i] = inside ? (args.a + start + first)[i * kThreads] : 0.0f;
      b[i] = inside && kAdds ? (args.b + start + first)[i * kThreads] : 0.0f;
    }
#pragma unroll
    for (int i = 0; i < kBatch; ++i) squares = fused(a[i] + b[i], a[i] + b[i], squares);
  }
  float4 x = read(at < width ? at : 0);
  lane_sums[threadIdx.x] = squares;
  __syncthreads();
  float lanes[kSquareLanes / kWarp];
#pragma unroll
  for (int i = 0; i < kSquareLanes / kWarp; ++i) lanes[i] = lane_sums[i * kWarp + lane_index()];
  const float factor = rms_factor(sum_square_lanes(lanes), width, args.epsilon);

  while (at < width) {
    if (kAdds) store_four(args.sum + start, at, width, x);
    store_output(args.out, row, at, width,
                 map_four(x, gain, [&](float a, float g) { return a * factor * g; }));
    at += 4 * kThreads * gridDim.y;
    if (at >= width) break;
    x = read(at);
    gain = load_four(args.gain, at, width);
  }
}

}  // namespace

void map_rows(const Queue& queue, const Rows& rows, RowOp op, const float* a, const float* b,
              int width, const RowOutput& out) {
  const auto kernel = op == RowOp::copy     ? map_kernel<RowOp::copy>
                      : op == RowOp::select ? map_kernel<RowOp::select>
                      : op == RowOp::add    ? map_kernel<RowOp::add>
                                            : map_kernel<RowOp::swiglu>;
  const dim3 grid(rows.count, divide_up(width, 4 * kThreads));
  launch(queue, kernel, grid, kThreads, 0, rows, a, b, width, out);
}

void normalize(const Queue& queue, const NormArgs& args) {
  const int shares =
      args.rows.count < queue.multiprocessors ? divide_up(args.width, 4 * kThreads) : 1;
  launch(queue, args.b != nullptr ? norm_kernel<true> : norm_kernel<false>,
         dim3(args.rows.count, shares), kThreads, 0, args);
}

}  // namespace isobit::gpu
