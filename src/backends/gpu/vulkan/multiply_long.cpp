// The matmuls of r8 and q16.

#include <algorithm>

#include "backends/gpu/vulkan/matrices.h"
#include "backends/gpu/vulkan/products.h"

namespace isobit::gpu::vulkan {
namespace {

// As shaders/multiply_long.glsl has it.
struct Tiling {
  int invocations;
  int lines;
  int columns;
  int depth;  // in vectors

  int shared_bytes() const {
    return (lines + columns) * (depth + 1) * kVectorBytes + columns * kHalfVectorBytes;
  }
};

// The columns of most runs. The plan leaves room in a block for twice an expert's share.
int usual_columns(const call::MultiplyLong& call) {
  const ExpertRouting& routing = call.routing;
  if (routing.groups.pairs == nullptr) return call.longest_run();
  const int pairs = divide_up(3 * call.rows.count * routing.chosen, 2 * routing.experts) + 2;
  return std::min(pairs * columns_per_token(call.codes.wide), call.longest_run());
}

Dispatch dispatch_of(const call::MultiplyLong& call, int lines, int columns) {
  // To gate, a workgroup takes half its lines from each of two equal parts.
  const int parts = call.activated != nullptr ? 2 : 1;
  Dispatch dispatch = product_dispatch(call, lines / parts / kTileRows,
                                       columns / columns_per_token(call.codes.wide));
  dispatch.groups.y /= parts;
  return dispatch;
}

Dispatch for_few_columns(const call::MultiplyLong& call) {
  const int each = columns_per_token(call.codes.wide);
  const bool gates = call.activated != nullptr;
  const int columns = call.longest_run() == each ? each
                      : usual_columns(call) <= 4 ? 4
                                                 : kTileColumns;
  const int batch = columns == each ? 2 : 1;
  Dispatch dispatch = dispatch_of(call, gates ? 2 * kTileRows : kTileRows, columns);
  dispatch.shader = "multiply_long_few";
  dispatch.constants = {call.codes.wide, gates, columns, batch};
  return dispatch;
}

// The largest that the columns fill, the device holds, and leaves no compute unit idle.
Tiling tiling_for(const Device& device, const call::MultiplyLong& call) {
  constexpr Tiling kTilings[] = {
      {256, 128, 128, 8}, {256, 128, 64, 8}, {128, 64, 64, 8}, {128, 32, 32, 16}};
  const bool is_nvidia = device.vendor == Device::Vendor::nvidia;
  // Others have too few registers for more.
  const int most_sums = is_nvidia ? 128 : device.vendor == Device::Vendor::amd ? 64 : 32;
  const auto suits = [&](const Tiling& tiling) {
    const auto [runs, line_blocks, blocks] = dispatch_of(call, tiling.lines, tiling.columns).groups;
    return tiling.columns < 2 * usual_columns(call) &&
           tiling.shared_bytes() <= device.shared_bytes &&
           tiling.lines * tiling.columns <= most_sums * tiling.invocations &&
           4 * runs * line_blocks >= 3 * device.compute_units / blocks;
  };
  const Tiling best = *std::find_if(std::begin(kTilings), std::end(kTilings) - 1, suits);
  // Few workgroups keep memory busy only if each fetches more at once.
  const Tiling deeper = {best.invocations, best.lines, best.columns, 2 * best.depth};
  const auto [runs, line_blocks, blocks] = dispatch_of(call, best.lines, best.columns).groups;
  const bool are_few =
      best.depth > kLineVectors && runs * line_blocks < 2 * device.compute_units / blocks;
  return are_few && deeper.shared_bytes() <= device.shared_bytes ? deeper : best;
}

Dispatch for_many_columns(const Device& device, const call::MultiplyLong& call) {
  std::optional<MatrixSize> matrices = matrix_size(device);
  Tiling tiling = tiling_for(device, call);
  const MatrixSize least = matrices.value_or(MatrixSize{1, 1, 1});
  const int team_size = matrices ? device.subgroup_size : 1;
  const int most_teams = tiling.lines / least.m * (tiling.columns / least.n);
  tiling.invocations = std::min(tiling.invocations, most_teams * team_size);
  // Shares that are nearly square read the least.
  int own_lines = tiling.lines;
  int own_columns = tiling.columns;
  for (int teams = 1; teams * team_size < tiling.invocations; teams *= 2)
    (own_columns >= own_lines && own_columns > least.n ? own_columns : own_lines) /= 2;

  Dispatch dispatch = dispatch_of(call, tiling.lines, tiling.columns);
  dispatch.shader = matrices ? "multiply_long_matrices" : "multiply_long_dots";
  dispatch.constants = {tiling.invocations,
                        call.codes.wide,
                        call.activated != nullptr,
                        tiling.lines,
                        tiling.columns,
                        tiling.depth,
                        own_lines,
                        least.m,
                        least.n,
                        least.k};
  return dispatch;
}

}  // namespace

void record(Recorder& recorder, const call::MultiplyLong& call) {
  const int most_few_columns = (matrix_size(recorder.device()) ? 1 : 2) * kTileColumns;
  ProductArgs args = product_args(call);
  args.x = call.codes.codes;
  args.x_scales = call.codes.scales;
  args.x_lines = call.codes.lines;
  args.activated = call.activated;
  args.parts_are_read = call.parts_are_read ? 1 : 0;
  const bool has_few = usual_columns(call) <= most_few_columns;
  recorder.dispatch(has_few ? for_few_columns(call) : for_many_columns(recorder.device(), call),
                    args);
}

}  // namespace isobit::gpu::vulkan
