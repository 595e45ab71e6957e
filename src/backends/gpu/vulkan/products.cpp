#include "backends/gpu/vulkan/products.h"

#include <algorithm>

namespace isobit::gpu::vulkan {

ProductArgs product_args(const MatMulArgs& call) {
  const ExpertRouting& routing = call.routing;
  ProductArgs args = {.rows = step_args(call.rows),
                      .routes = routing.routes,
                      .pairs = routing.groups.pairs,
                      .blocks = routing.groups.blocks,
                      .columns = call.parts[0].matrix.columns,
                      .steps = call.parts[0].matrix.steps,
                      .experts = std::max(routing.experts, 1),
                      .chosen = std::max(routing.chosen, 1),
                      .pairs_per_input = std::max(routing.pairs_per_input, 1)};
  for (int i = 0; i < call.part_count; ++i) {
    const auto& [matrix, bias, out] = call.parts[i];
    args.parts[i] = {matrix.data, matrix.block_scales, bias, out, matrix.rows, matrix.tiles};
  }
  return args;
}

int longest_token_run(const MatMulArgs& call) {
  const ExpertRouting& routing = call.routing;
  if (routing.routes == nullptr) return call.rows.count;
  return routing.groups.pairs == nullptr ? 1
                                         : std::min(routing.groups.block_places, call.rows.count);
}

Dispatch product_dispatch(const MatMulArgs& call, int tiles, int tokens) {
  const ExpertRouting& routing = call.routing;
  const int products = call.rows.count * std::max(routing.chosen, 1);
  Dispatch dispatch = {.groups = {divide_up(longest_token_run(call), tokens), 0}};
  if (routing.routes != nullptr) {
    dispatch.groups.z =
        routing.groups.pairs == nullptr ? products : most_expert_blocks(call.rows.count, routing);
  }
  for (int i = 0; i < call.part_count; ++i) {
    const DeviceMatrix& matrix = call.parts[i].matrix;
    dispatch.groups.y += divide_up(matrix.tiles, tiles);
    // A wide multiply-add is four of bytes, and one of floats takes as long.
    dispatch.work +=
        (matrix.type == TensorType::r8 ? 1.0 : 4.0) * products * matrix.rows * matrix.columns;
  }
  return dispatch;
}

}  // namespace isobit::gpu::vulkan
