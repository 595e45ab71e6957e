#pragma once

// What the matmuls for F32, F16 and BF16 weights share. Their sums are chains of fma, which tensor
// cores cannot repeat.

#ifndef ISOBIT_WITH_HIP
#include <cuda_fp16.h>
#endif

#include "backends/gpu/cuda/kernels/matmul_parts.cuh"
#include "backends/gpu/cuda/kernels/routing.cuh"
#include "backends/gpu/cuda/kernels/row_output.cuh"

namespace isobit::gpu {

template <class Format>
inline constexpr int kFloatsPerStep = kVectorBytes / Format::kBytes;

template <class Format>
ISOBIT_DEVICE float weight_in(uint4 step, int index) {
  if constexpr (Format::kBytes == 4) return float_from_bits(part(step, index));
  const unsigned word = part(step, index / 2);
  if constexpr (Format::kType == TensorType::bf16) return bf16_to_f32(word >> index % 2 * 16);
  const float2 both = __half22float2(reinterpret_cast<const __half2&>(word));
  return index % 2 == 0 ? both.x : both.y;
}

// A row's first step. The next are kWarp apart.
ISOBIT_DEVICE const uint4* float_row(const DeviceMatrix& matrix, int expert, int row) {
  const size_t tile = expert * matrix.tiles + row / kWarp;
  return reinterpret_cast<const uint4*>(matrix.data) + tile * matrix.steps * kWarp + row % kWarp;
}

// The places of block `index`, of at most `size`. With experts, that waits for the inputs, and
// pairs that are not grouped have a block each.
ISOBIT_DEVICE ExpertBlock token_block(const MatMulArgs& args, int index, int size) {
  const ExpertRouting& routing = args.routing;
  const int rows = args.rows.header->count;
  if (routing.routes == nullptr) return {0, index * size, max(0, min(size, rows - index * size))};
  wait_for_inputs();
  if (routing.groups.pairs != nullptr) return expert_block(routing.groups, index);
  return index < rows * routing.chosen ? ExpertBlock{expert_of(routing, index), index, 1}
                                       : ExpertBlock{};
}

inline int most_token_blocks(const MatMulArgs& args, int size) {
  const ExpertRouting& routing = args.routing;
  if (routing.routes == nullptr) return divide_up(args.rows.count, size);
  return routing.groups.pairs != nullptr ? most_expert_blocks(args.rows.count, routing)
                                         : args.rows.count * routing.chosen;
}

// The input of a block's i-th token. Past the last, that one repeats.
ISOBIT_DEVICE const float* input_row(const call::MultiplyFloats& args, const ExpertBlock& block,
                                     int i) {
  int row = token_at(args.routing, block.first + min(i, block.count - 1));
  if (args.routing.routes != nullptr) row /= args.routing.pairs_per_input;
  return args.x + static_cast<size_t>(row) * args.parts[0].matrix.columns;
}

// Calls visit(Format{}) for a matmul of floats.
template <class Visit>
void visit_float_format(const MatMulArgs& args, const Visit& visit) {
  visit_format(args.parts[0].matrix.type, [&](auto format) {
    if constexpr (!decltype(format)::kQuantized) visit(format);
  });
}

void multiply_floats_in_tiles(const Queue& queue, const call::MultiplyFloats& call);
bool fits_router_kernel(const Queue& queue, const call::MultiplyFloats& call);
void multiply_router(const Queue& queue, const call::MultiplyFloats& call);

}  // namespace isobit::gpu
