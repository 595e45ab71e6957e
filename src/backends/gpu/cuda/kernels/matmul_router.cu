// A small F32 matrix times few tokens, such as a router, is all latency. So a block takes just four
// rows, fetches them before its input is ready, and computes any norm before the matmul for itself.
// One warp then has a lane for each row and slice.

#include "backends/gpu/cuda/kernels/float_weights.cuh"
#include "backends/gpu/cuda/kernels/sum_across_block.cuh"

namespace isobit::gpu {
namespace {

constexpr int kRouterRows = kWarp / kMaxSlices;
constexpr int kRouterThreads = kSquareLanes;

// As many as shared memory holds.
constexpr int most_router_columns(KernelSet set) {
  return set == KernelSet::portable ? 2048 : 4096;
}

// The weights are [step of the slice][slice][row]. The input follows, with a vector of padding
// after each slice.
constexpr size_t router_bytes(int columns) {
  return (slice_length(columns) / 4 * (kWarp + kMaxSlices) + kMaxSlices) * sizeof(float4);
}

// Slices are whole, with zeros past the row's end.
template <int kSlice>
__global__ void __launch_bounds__(kRouterThreads)
    router_kernel(const __grid_constant__ call::MultiplyFloats args) {
  constexpr int kSteps = kSlice / 4;
  constexpr int kOwn = kMaxSlices * kSlice / kRouterThreads;
  extern __shared__ uint4 shared[];
  __shared__ float lane_sums[kSquareLanes];
  auto* weights = reinterpret_cast<float4*>(shared);
  float4* inputs = weights + kSteps * kWarp;
  const int token = blockIdx.y;
  if (token >= args.rows.header->count) return;
  const DeviceMatrix& matrix = args.parts[0].matrix;
  const int width = matrix.columns;
  const int slice = lane_index() / kRouterRows;
  const int row = blockIdx.x * kRouterRows + lane_index() % kRouterRows;
  const uint4* own_row = float_row(matrix, 0, row);
  for (int step = warp_index(); step < kSteps; step += kRouterThreads / kWarp) {
    float4& to = weights[step * kWarp + lane_index()];
    if (slice * kSteps + step < matrix.steps) {
      copy_vector_async(&to, own_row + (slice * kSteps + step) * kWarp);
    } else {
      to = {};
    }
  }
  commit_copies();

  const call::RmsNorm& norm = args.norm;
  const bool normalizes = norm.gain != nullptr;
  const size_t start = static_cast<size_t>(token) * width;
  const auto read_own = [&](const float* from, size_t first, float(&to)[kOwn]) {
#pragma unroll
    for (int i = 0; i < kOwn; ++i) {
      const int at = i * kRouterThreads + threadIdx.x;
      to[i] = from != nullptr && at < width ? from[first + at] : 0.0f;
    }
  };
  float gains[kOwn];
  float x[kOwn];
  float added[kOwn];
  read_own(norm.gain, 0, gains);
  const float bias =
      args.parts[0].bias != nullptr && row < matrix.rows ? args.parts[0].bias[row] : 0.0f;
  wait_for_inputs();
  // Any sooner, the experts' blocks would crowd on the few multiprocessors that are free.
  let_next_kernel_start();
  read_own(normalizes ? norm.a : args.x, start, x);
  read_own(norm.b, start, added);
  if (normalizes) {
    float squares = 0;
#pragma unroll
    for (int i = 0; i < kOwn; ++i) {
      if (norm.b != nullptr) x[i] += added[i];
      squares = fused(x[i], x[i], squares);
    }
    const float factor = rms_factor(sum_across_block(squares, lane_sums), width, norm.epsilon);
#pragma unroll
    for (int i = 0; i < kOwn; ++i) {
      const int at = i * kRouterThreads + threadIdx.x;
      if (at >= width) break;
      if (norm.b != nullptr && blockIdx.x == 0) norm.sum[start + at] = x[i];
      x[i] = x[i] * factor * gains[i];
    }
  }
#pragma unroll
  for (int i = 0; i < kOwn; ++i)
    (&inputs[i * kRouterThreads / kSlice].x)[i * kRouterThreads + threadIdx.x] = x[i];
  await_copies<0>();

  // The other warps share out the norm's result among all blocks.
  if (warp_index() > 0) {
    for (int four = ((warp_index() - 1) * gridDim.x + blockIdx.x) * kWarp + lane_index();
         normalizes && 4 * four < width; four += (kRouterThreads - kWarp) * gridDim.x)
      store_output(norm.out, token, 4 * four, width, inputs[four + four / kSteps]);
    return;
  }
  float acc = 0;
#pragma unroll
  for (int step = 0; step < kSteps; ++step) {
    const float4 w = weights[step * kWarp + lane_index()];
    const float4 four = inputs[slice * (kSteps + 1) + step];
#pragma unroll
    for (int i = 0; i < 4; ++i) acc = fused(part(w, i), part(four, i), acc);
  }
  float total = 0;
#pragma unroll
  for (int i = 0; i < kMaxSlices; ++i)
    total += __shfl_sync(kAllLanes, acc, i * kRouterRows + lane_index() % kRouterRows);
  // No total is -0, so adding +0 changes nothing.
  if (slice == 0 && row < matrix.rows) args.parts[0].out[token * matrix.rows + row] = total + bias;
}

dim3 router_grid(const MatMulArgs& args) {
  return dim3(divide_up(args.parts[0].matrix.rows, kRouterRows), args.rows.count);
}

}  // namespace

bool fits_router_kernel(const Queue& queue, const call::MultiplyFloats& call) {
  const DeviceMatrix& matrix = call.parts[0].matrix;
  const dim3 grid = router_grid(call);
  return matrix.type == TensorType::f32 && call.part_count == 1 && call.routing.routes == nullptr &&
         matrix.columns % 4 == 0 && matrix.columns <= most_router_columns(queue.kernels) &&
         grid.x * grid.y <= 4u * queue.multiprocessors;
}

void multiply_router(const Queue& queue, const call::MultiplyFloats& call) {
  const int columns = call.parts[0].matrix.columns;
  const SharedBytes shared = visit_kernel_set(queue, [&](auto set) {
    constexpr KernelSet kSet = decltype(set)::value;
    return SharedBytes::within<kSet, router_bytes(most_router_columns(kSet)),
                               sizeof(float) * kSquareLanes>(router_bytes(columns));
  });
  launch(queue, slice_length(columns) == 256 ? router_kernel<256> : router_kernel<512>,
         router_grid(call), kRouterThreads, shared, call);
}

}  // namespace isobit::gpu
