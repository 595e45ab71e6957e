// The matmul for F32, F16 and BF16 weights. Their sums are chains of fma, which tensor cores cannot
// repeat. A lane takes one row, and a warp one slice.

#include <cuda_fp16.h>

#include "backends/gpu/kernels/row_output.cuh"
#include "formats/formats.h"

namespace isobit::gpu {
namespace {

template <class Format>
ISOBIT_DEVICE float weight_in(uint4 step, int index) {
  if constexpr (Format::kBytes == 4) return float_from_bits(part(step, index));
  const auto half = static_cast<uint16_t>(part(step, index / 2) >> index % 2 * 16);
  return Format::kType == TensorType::f16 ? __half2float(__ushort_as_half(half))
                                          : bf16_to_f32(half);
}

template <class Format, int kTokens>
__global__ void __launch_bounds__(kMaxSlices* kWarp)
    floats_kernel(Rows rows, DeviceMatrix matrix, const float* x, float* out) {
  constexpr int kPerStep = 16 / Format::kBytes;
  __shared__ float slice_sums[kMaxSlices][kTokens][kWarp];
  let_next_kernel_start();
  const int first_token = blockIdx.y * kTokens;
  const int tokens = min(kTokens, rows.header->count - first_token);
  if (tokens <= 0) return;
  const int columns = matrix.columns;
  const int slice_steps = slice_length(columns) / kPerStep;
  const int first = warp_index() * slice_steps;
  const int last = min(first + slice_steps, matrix.steps);
  const uint4* weights = reinterpret_cast<const uint4*>(matrix.data) +
                         static_cast<size_t>(blockIdx.x) * matrix.steps * kWarp + lane_index();
  x += static_cast<size_t>(first_token) * columns;
  wait_for_inputs();

  constexpr int kBatch = kTokens == 1 ? 8 : 2;
  float acc[kTokens] = {};
  for (int start = first; start < last; start += kBatch) {
    uint4 steps[kBatch];
#pragma unroll
    for (int i = 0; i < kBatch; ++i) steps[i] = weights[min(start + i, last - 1) * kWarp];
#pragma unroll
    for (int i = 0; i < kBatch * kPerStep; i += 4) {
      const int at = start * kPerStep + i;
      if (at >= columns) break;
#pragma unroll
      for (int token = 0; token < kTokens; ++token) {
        const float4 four = load_four(x + min(token, tokens - 1) * columns, at, columns);
#pragma unroll
        for (int j = 0; j < 4; ++j) {
          acc[token] = fused(weight_in<Format>(steps[i / kPerStep], i % kPerStep + j),
                             part(four, j), acc[token]);
        }
      }
    }
  }

#pragma unroll
  for (int token = 0; token < kTokens; ++token)
    slice_sums[warp_index()][token][lane_index()] = acc[token];
  __syncthreads();
  const int row = blockIdx.x * kWarp + lane_index();
  for (int token = warp_index(); token < tokens && row < matrix.rows; token += kMaxSlices) {
    float total = 0;
    for (const auto& slice : slice_sums) total += slice[token][lane_index()];
    out[static_cast<size_t>(first_token + token) * matrix.rows + row] = total;
  }
}

}  // namespace

void multiply_floats(const Queue& queue, const Rows& rows, const DeviceMatrix& matrix,
                     const float* x, float* out) {
  constexpr int kManyTokens = 8;
  visit_format(matrix.type, [&](auto format) {
    using Format = decltype(format);
    if constexpr (!Format::kQuantized) {
      const auto kernel =
          rows.count == 1 ? floats_kernel<Format, 1> : floats_kernel<Format, kManyTokens>;
      const dim3 grid(matrix.tiles, divide_up(rows.count, kManyTokens));
      launch(queue, kernel, grid, kMaxSlices * kWarp, 0, rows, matrix, x, out);
    }
  });
}

}  // namespace isobit::gpu
