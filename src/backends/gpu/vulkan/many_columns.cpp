// The quantized matmul for prefill and large batches.

#include "backends/gpu/vulkan/many_columns.h"

#include <algorithm>

#include "backends/gpu/vulkan/many_column_tiling.h"
#include "backends/gpu/vulkan/row_args.h"
#include "backends/gpu/vulkan/weights.h"

namespace isobit::gpu::vulkan {
namespace {

#include "backends/gpu/vulkan/shaders/many_columns_args.h"

static_assert(kExpertColumns == kColumnPadding);

ManyColumnsArgs arguments_of(Recorder& recorder, const MatMulArgs& call, const Tiling& tiling) {
  const DeviceMatrix& first = call.parts[0].matrix;
  ManyColumnsArgs args = {.rows = step_args(call.rows),
                          .x = quantized_args(call.input),
                          .tables = weight_tables(recorder, first.type),
                          .pairs = call.routing.groups.pairs,
                          .blocks = call.routing.groups.blocks,
                          .slice_sums = tiling.slices > 1 ? call.slice_sums : nullptr,
                          .row_blocks = tiling.row_blocks,
                          .slices = tiling.slices,
                          .slice_steps = slice_length(first.columns) / kStepWeights,
                          .block_rows = tiling.shape.rows};
  for (int i = 0; i < call.part_count; ++i) args.parts[i] = part_args(call.parts[i]);
  return args;
}

void record_gating(Recorder& recorder, const MatMulArgs& call) {
  const int width = call.parts[0].matrix.rows;
  const MapArgs map = {call.rows, call.parts[0].out,      width, call.parts[1].out,
                       width,     {{nullptr, call.gated}}};
  record(recorder, call::Activate{map, {kGatedBy}});
}

void record_tiled(Recorder& recorder, const MatMulArgs& call, const Tiling& tiling) {
  const Device& device = recorder.device();
  const ManyColumnsArgs args = arguments_of(recorder, call, tiling);
  const DeviceMatrix& first = call.parts[0].matrix;
  const auto& [rows, columns, team_rows, team_columns] = tiling.shape;
  const auto& [m, n, k] = tiling.patch;
  const int team_tokens = team_columns / columns_per_token(call.input.wide);
  recorder.dispatch(
      {.shader = tiling.by_matrices ? "many_columns_matrices" : "many_columns_dots",
       .constants = weight_constants(
           first.type, {tiling.invocations, call.input.wide, call.routing.routes != nullptr,
                        rows / team_rows, team_rows / m, columns / team_columns, team_tokens / n,
                        device.vendor == Device::Vendor::nvidia,
                        device.kind == Device::Kind::software, m, n, k}),
       .groups = {tiling.column_blocks, tiling.row_blocks, tiling.slices},
       .work = 1.0 * tiling.column_blocks * columns * tiling.row_blocks * rows * first.columns,
       // Its sibling may still be using the slices' sums.
       .independent = call.follows_sibling && tiling.slices == 1,
       .subgroup_size = tiling.subgroup_size},
      args);
  if (tiling.slices > 1) {
    recorder.dispatch({.shader = "sum_slices",
                       .constants = {rows},
                       .groups = {call.rows.count, tiling.row_blocks}},
                      args);
  }
  if (call.gated.data != nullptr) record_gating(recorder, call);
}

}  // namespace

// Keys and values may fill the device better in smaller blocks than the queries beside them.
void record_many_columns(Recorder& recorder, const MatMulArgs& call) {
  const Device& device = recorder.device();
  const Tiling whole = choose_tiling(device, call);
  if (call.part_count == 1 || call.gated.data != nullptr)
    return record_tiled(recorder, call, whole);
  MatMulArgs first = call;
  std::ranges::stable_sort(std::span(first.parts, call.part_count), std::greater(),
                           [](const MatMulArgs::Part& part) { return part.matrix.rows; });
  MatMulArgs rest = call;
  std::copy_n(first.parts + 1, --rest.part_count, rest.parts);
  first.part_count = 1;
  first.precedes_sibling = rest.follows_sibling = true;
  const Tiling of_first = choose_tiling(device, first);
  const Tiling of_rest = choose_tiling(device, rest);
  if (of_first.time + of_rest.time > 0.95 * whole.time) return record_tiled(recorder, call, whole);
  record_tiled(recorder, first, of_first);
  record_tiled(recorder, rest, of_rest);
}

}  // namespace isobit::gpu::vulkan
