#include "backends/gpu/vulkan/many_column_tiling.h"

#include <algorithm>

#include "backends/gpu/vulkan/calls.h"
#include "backends/gpu/vulkan/matrices.h"
#include "formats/formats.h"

namespace isobit::gpu::vulkan {
namespace {

// As many_columns_dots.comp has it.
constexpr MatrixSize kDotsPatch = {8, 4, 16};

// It fits every device.
constexpr BlockShape kLeastShape = {32, 32, 16, 32};

// What a format keeps for each group of each row.
struct Factors {
  bool offsets;
  bool halves;
};

Factors factors_of(TensorType type) {
  Factors factors = {};
  visit_format(type, [&]<class Format>(Format) {
    if constexpr (Format::kQuantized)
      factors = {Format::kHasOffset, Format::kSubScales == SubScales::per_16};
  });
  return factors;
}

// A team keeps two floats in registers for each of its products.
std::vector<BlockShape> shapes_of(const Device& device, bool by_matrices) {
  // Its compiler's time grows with a team's part.
  if (device.kind == Device::Kind::software) return {{32, 32, 8, 16}};
  if (device.vendor == Device::Vendor::nvidia && by_matrices)
    return {{128, 128, 32, 64}, {64, 128, 16, 64}, {128, 64, 32, 32}, {64, 64, 32, 32}};
  if (device.vendor != Device::Vendor::nvidia && device.vendor != Device::Vendor::amd)
    return {{64, 64, 16, 16}, {64, 32, 16, 16}};
  return {{128, 64, 32, 32}, {64, 64, 32, 32}};
}

// At least what many_columns_stage.glsl lays out.
int shared_bytes(const Tiling& tiling, Factors factors) {
  constexpr int kCodeBytes = kStepWeights + kVectorBytes;
  constexpr int kFactorBytes = kStepGroups * sizeof(float);
  constexpr int kMarksAndPadding = 1024;
  const int zeros = factors.halves && tiling.patch.k == kGroupSize ? kStepGroups * kVectorBytes : 0;
  const int floats = kFactorBytes * (factors.offsets ? 2 : 1);
  return tiling.shape.rows * (kCodeBytes + zeros + floats * (factors.halves ? 3 : 1)) +
         tiling.shape.columns * (kCodeBytes + floats) + kMarksAndPadding;
}

// Blocks run in waves, and each takes as long to bring in a row or column as for so many products.
double time_of(const Device& device, const Tiling& tiling, int length) {
  constexpr int kFetchProducts = 24;
  constexpr int kEndWeights = 256;           // as long as a block takes to start and to store
  constexpr double kDispatchProducts = 6e6;  // for the sum of the slices
  const auto& [rows, columns, team_rows, team_columns] = tiling.shape;
  // A unit needs about this many teams to be busy.
  const int together = std::max(1, 8 / (rows / team_rows * (columns / team_columns)));
  const int blocks = tiling.row_blocks * tiling.column_blocks * tiling.slices;
  const int weights = length / tiling.slices + kEndWeights;
  const double block = 1.0 * (rows * columns + kFetchProducts * (rows + columns)) * weights;
  return divide_up(blocks, together * device.compute_units) * together * block +
         (tiling.slices > 1 ? kDispatchProducts : 0);
}

Tiling tiling_of(const Device& device, const MatMulArgs& call, BlockShape shape, int slices) {
  const std::optional<MatrixSize> matrices = matrix_size(device);
  const MatrixSize patch = matrices.value_or(kDotsPatch);
  const int token_columns = columns_per_token(call.input.wide);
  shape.team_columns = std::max(shape.team_columns, patch.n * token_columns);
  const int teams = shape.rows / shape.team_rows * (shape.columns / shape.team_columns);
  const int columns = call.routing.routes != nullptr
                          ? most_expert_blocks(call.rows.count, call.routing) * kColumnPadding
                          : call.rows.count * token_columns;
  // The lanes of AMD's wider subgroups need half the registers for matrices.
  const bool is_widest = matrices && device.vendor == Device::Vendor::amd;
  const int subgroup_size = is_widest ? device.most_subgroup_size : device.subgroup_size;
  Tiling tiling = {.shape = shape,
                   .by_matrices = matrices.has_value(),
                   .patch = patch,
                   .subgroup_size = subgroup_size,
                   .invocations = teams * (matrices ? subgroup_size : patch.m * patch.n),
                   .column_blocks = divide_up(columns, shape.columns),
                   .slices = slices};
  for (int i = 0; i < call.part_count; ++i)
    tiling.row_blocks += divide_up(call.parts[i].matrix.rows, shape.rows);
  tiling.time = time_of(device, tiling, call.parts[0].matrix.columns);
  return tiling;
}

bool fits(const Device& device, const MatMulArgs& call, const Tiling& tiling) {
  const bool has_experts = call.routing.routes != nullptr;
  if (shared_bytes(tiling, factors_of(call.parts[0].matrix.type)) > device.shared_bytes ||
      tiling.invocations > device.most_invocations ||
      (has_experts && tiling.shape.columns > kColumnPadding))
    return false;
  if (tiling.slices == 1) return true;
  // With many columns, a matmul does better to run beside its sibling.
  const bool beside = (call.follows_sibling || call.precedes_sibling) && call.rows.count >= 256;
  const size_t sums = static_cast<size_t>(tiling.slices) * call.rows.count * tiling.row_blocks;
  return !has_experts && !beside && sums * tiling.shape.rows <= slice_sums_floats(device);
}

}  // namespace

// Every slice of a block of 128 by 64 for each unit.
size_t slice_sums_floats(const Device& device) {
  return size_t{kMaxSlices} * 128 * kColumnPadding * device.compute_units;
}

Tiling choose_tiling(const Device& device, const MatMulArgs& call) {
  const DeviceMatrix& matrix = call.parts[0].matrix;
  const bool by_matrices = matrix_size(device).has_value();
  std::optional<Tiling> best;
  for (const BlockShape shape : shapes_of(device, by_matrices)) {
    for (const int slices : {1, divide_up(matrix.columns, slice_length(matrix.columns))}) {
      const Tiling tiling = tiling_of(device, call, shape, slices);
      if (fits(device, call, tiling) && (!best || tiling.time < best->time)) best = tiling;
    }
  }
  return best.value_or(tiling_of(device, call, kLeastShape, 1));
}

}  // namespace isobit::gpu::vulkan
