// The matmuls of F32, F16 and BF16 weights.

#include "backends/gpu/vulkan/products.h"

namespace isobit::gpu::vulkan {
namespace {

#include "backends/gpu/vulkan/shaders/multiply_router_args.h"

int count_router_blocks(const MatMulArgs& call) {
  return divide_up(call.parts[0].matrix.rows, kRouterRows);
}

bool is_like_a_router(const Device& device, const MatMulArgs& call) {
  constexpr int kMostColumns = 4096;  // that its registers hold
  const DeviceMatrix& matrix = call.parts[0].matrix;
  return matrix.type == TensorType::f32 && call.part_count == 1 && call.routing.routes == nullptr &&
         matrix.columns % 4 == 0 && matrix.columns <= kMostColumns &&
         count_router_blocks(call) <= 2 * device.compute_units / call.rows.count;
}

// It does not wait for the norm, whose results are for others.
void multiply_router(Recorder& recorder, const call::MultiplyFloats& call) {
  const auto& [matrix, bias, out] = call.parts[0];
  const call::RmsNorm& norm = call.norm;
  const bool normalizes = norm.gain != nullptr;
  recorder.dispatch(
      {.shader = "multiply_router",
       .constants = {slice_length(matrix.columns)},
       .groups = {count_router_blocks(call), call.rows.count},
       .work = product_dispatch(call, 1, 1).work,
       .independent = normalizes},
      RouterArgs{step_args(call.rows), matrix.data, bias, normalizes ? norm.a : call.x, norm.b,
                 norm.gain, out, matrix.rows, matrix.columns, norm.epsilon});
}

}  // namespace

void record(Recorder& recorder, const call::MultiplyFloats& call) {
  if (call.norm.gain != nullptr) record(recorder, call.norm);
  const Device& device = recorder.device();
  if (is_like_a_router(device, call)) return multiply_router(recorder, call);

  constexpr int kManyTiles = 4;
  const int run = longest_token_run(call);
  const int tokens = run == 1 ? 1 : call::MultiplyFloats::kFewTokens;
  const auto [runs, row_blocks, blocks] = product_dispatch(call, kManyTiles, tokens).groups;
  const bool has_many = run > 2 * tokens && runs * row_blocks >= device.compute_units / blocks;
  const int tiles = has_many ? kManyTiles : 1;
  const int batch = has_many ? 1 : run == 1 ? 8 : 2;
  const TensorType type = call.parts[0].matrix.type;
  Dispatch dispatch = product_dispatch(call, tiles, tokens);
  dispatch.shader = "multiply_floats";
  dispatch.constants = {kVectorBytes / type_info(type).block_bytes, type == TensorType::bf16, tiles,
                        tokens, batch};
  ProductArgs args = product_args(call);
  args.x = call.x;
  recorder.dispatch(std::move(dispatch), args);
}

}  // namespace isobit::gpu::vulkan
