// The quantized matmul for prefill and large batches.

#include "backends/gpu/vulkan/many_columns.h"

#include <algorithm>

#include "backends/gpu/vulkan/matrices.h"
#include "backends/gpu/vulkan/row_args.h"
#include "backends/gpu/vulkan/weights.h"
#include "formats/formats.h"

namespace isobit::gpu::vulkan {
namespace {

#include "backends/gpu/vulkan/shaders/many_columns_args.h"

static_assert(kExpertColumns == kColumnPadding);

// As many_columns_dots.comp has it.
constexpr MatrixSize kDotsPatch = {8, 4, 16};

// A workgroup's block, and the part of it that one team takes.
struct Tiling {
  int rows;
  int columns;
  int team_rows;
  int team_columns;

  int teams() const { return rows / team_rows * (columns / team_columns); }
};

// From the fastest on a full device to the smallest, which fits any. A team keeps two floats in
// registers for each of its products.
std::vector<Tiling> tilings_of(const Device& device, bool by_matrices) {
  // Its compiler's time grows with a team's part.
  if (device.kind == Device::Kind::software) return {{32, 32, 8, 16}};
  if (device.vendor == Device::Vendor::nvidia && by_matrices)
    return {{128, 128, 32, 64}, {64, 128, 16, 64}, {128, 64, 32, 32}, {64, 64, 32, 32}};
  if (device.vendor == Device::Vendor::nvidia || device.vendor == Device::Vendor::amd)
    return {{128, 64, 32, 32}, {64, 64, 32, 32}};
  return {{64, 64, 16, 16}, {32, 64, 16, 16}, {32, 32, 16, 16}};
}

// A call, and how its device multiplies.
struct Job {
  int count_row_blocks(const Tiling& tiling) const {
    int blocks = 0;
    for (int i = 0; i < call.part_count; ++i)
      blocks += divide_up(call.parts[i].matrix.rows, tiling.rows);
    return blocks;
  }
  int count_blocks(const Tiling& tiling) const {
    return count_row_blocks(tiling) * divide_up(columns, tiling.columns);
  }

  const MatMulArgs& call;
  const Device& device;
  bool by_matrices;
  MatrixSize patch;
  int team_size;
  bool has_experts;
  int columns;
};

// At least what many_columns_stage.glsl lays out.
int shared_bytes(const Job& job, const Tiling& tiling) {
  int row = kStepWeights + kVectorBytes;
  int column = row + kStepGroups * sizeof(float);
  visit_format(job.call.parts[0].matrix.type, [&]<class Format>(Format) {
    if constexpr (Format::kQuantized) {
      constexpr bool kHalves = Format::kSubScales == SubScales::per_16;
      if (kHalves && job.patch.k == kGroupSize) row += kStepGroups * kVectorBytes;
      row += kStepGroups * sizeof(float) * (Format::kHasOffset ? 2 : 1) * (kHalves ? 3 : 1);
      if (Format::kHasOffset) column += kStepGroups * sizeof(float);
    }
  });
  constexpr int kMarksAndPadding = 1024;
  return tiling.rows * row + tiling.columns * column + kMarksAndPadding;
}

// The first that fits, and leaves little of the device or of a block idle.
Tiling choose_tiling(const Job& job) {
  Tiling chosen = {};
  for (Tiling tiling : tilings_of(job.device, job.by_matrices)) {
    tiling.team_columns =
        std::max(tiling.team_columns, job.patch.n * columns_per_token(job.call.input.wide));
    if (shared_bytes(job, tiling) > job.device.shared_bytes ||
        tiling.teams() * job.team_size > job.device.most_invocations)
      continue;
    chosen = tiling;
    const int most_columns =
        job.has_experts ? kExpertColumns : round_up(job.columns, kColumnPadding);
    if (tiling.columns <= most_columns &&
        4 * job.count_blocks(tiling) >= 3 * job.device.compute_units)
      break;
  }
  return chosen;
}

void record_gating(Recorder& recorder, const MatMulArgs& call) {
  const int width = call.parts[0].matrix.rows;
  const MapArgs map = {call.rows, call.parts[0].out,      width, call.parts[1].out,
                       width,     {{nullptr, call.gated}}};
  record(recorder, call::Activate{map, {kGatedBy}});
}

}  // namespace

// Every slice of two blocks of 64 by 64 for each unit.
size_t slice_sums_floats(const Device& device) {
  return size_t{kMaxSlices} * 2 * 64 * 64 * device.compute_units;
}

void record_many_columns(Recorder& recorder, const MatMulArgs& call) {
  const Device& device = recorder.device();
  const DeviceMatrix& first = call.parts[0].matrix;
  const std::optional<MatrixSize> matrices = matrix_size(device);
  const MatrixSize patch = matrices.value_or(kDotsPatch);
  const bool has_experts = call.routing.routes != nullptr;
  const int token_columns = columns_per_token(call.input.wide);
  const Job job = {call,
                   device,
                   matrices.has_value(),
                   patch,
                   matrices ? device.subgroup_size : patch.m * patch.n,
                   has_experts,
                   has_experts ? most_expert_blocks(call.rows.count, call.routing) * kExpertColumns
                               : call.rows.count * token_columns};
  Tiling tiling = choose_tiling(job);
  const int row_blocks = job.count_row_blocks(tiling);
  const int slices = divide_up(first.columns, slice_length(first.columns));
  // With few blocks, slices fill the device better.
  const size_t slice_floats = static_cast<size_t>(call.rows.count) * row_blocks * tiling.rows;
  const bool splits = !has_experts && slices > 1 &&
                      job.count_blocks(tiling) * tiling.teams() < 6 * device.compute_units &&
                      slices * slice_floats <= slice_sums_floats(device);

  ManyColumnsArgs args = {.rows = step_args(call.rows),
                          .x = quantized_args(call.input),
                          .tables = weight_tables(recorder, first.type),
                          .pairs = call.routing.groups.pairs,
                          .blocks = call.routing.groups.blocks,
                          .slice_sums = splits ? call.slice_sums : nullptr,
                          .row_blocks = row_blocks,
                          .slices = slices,
                          .slice_steps = slice_length(first.columns) / kStepWeights,
                          .block_rows = tiling.rows};
  for (int i = 0; i < call.part_count; ++i) {
    const auto& [matrix, bias, out] = call.parts[i];
    args.parts[i] = {matrix.data, matrix.block_scales, bias, out, matrix.rows, matrix.tiles};
  }
  recorder.dispatch(
      {.shader = matrices ? "many_columns_matrices" : "many_columns_dots",
       .constants = weight_constants(
           first.type, {tiling.teams() * job.team_size, call.input.wide, has_experts,
                        tiling.rows / tiling.team_rows, tiling.team_rows / patch.m,
                        tiling.columns / tiling.team_columns,
                        tiling.team_columns / token_columns / patch.n, patch.m, patch.n, patch.k}),
       .groups = {divide_up(job.columns, tiling.columns), row_blocks, splits ? slices : 1},
       .work = 1.0 * job.columns * row_blocks * tiling.rows * first.columns,
       .independent = call.follows_sibling && !splits},
      args);
  if (splits) {
    recorder.dispatch({.shader = "sum_slices",
                       .constants = {tiling.rows},
                       .groups = {call.rows.count, row_blocks}},
                      args);
  }
  if (call.gated.data != nullptr) record_gating(recorder, call);
}

}  // namespace isobit::gpu::vulkan
