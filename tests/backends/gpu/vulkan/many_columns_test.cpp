// How the matmul for many columns shares out its work, on devices that CI does not have.

#include "backends/gpu/vulkan/many_columns.h"

#include "backends/gpu/plan/packing.h"
#include "backends/gpu/vulkan/many_column_tiling.h"
#include "support/testing.h"

namespace isobit::gpu::vulkan {
namespace {

using enum Device::Vendor;

Device device_of(Device::Vendor vendor, int subgroup_size, std::vector<MatrixSize> sizes) {
  return {.kind = Device::Kind::discrete,
          .vendor = vendor,
          .compute_units = 132,
          .subgroup_size = subgroup_size,
          .most_subgroup_size = subgroup_size,
          .most_invocations = 1024,
          .shared_bytes = 48 << 10,
          .matrix_sizes = std::move(sizes)};
}

MatMulArgs call_of(TensorType type, std::initializer_list<int> rows, int tokens) {
  MatMulArgs call = {.rows = {.count = tokens}};
  for (const int each : rows) call.parts[call.part_count++] = {shape_of(type, each, 4096).matrix};
  return call;
}

// What the shaders take for granted.
void expect_whole_shares(const Device& device, const MatMulArgs& call) {
  const Tiling tiling = choose_tiling(device, call);
  const auto& [rows, columns, team_rows, team_columns] = tiling.shape;
  const int token_columns = columns_per_token(call.input.wide);
  EXPECT_LE(tiling.invocations, device.most_invocations);
  EXPECT_EQ(tiling.invocations % kWarp, 0);
  EXPECT_EQ(tiling.invocations % (rows / 4), 0);
  EXPECT_EQ(team_rows % tiling.patch.m, 0);
  EXPECT_EQ(team_columns % (tiling.patch.n * token_columns), 0);
  EXPECT_EQ(columns % (16 * token_columns), 0);
  // A turn's totals take the place of the codes.
  EXPECT_LE(columns / team_columns * tiling.patch.n * (rows / 4 + 1), 9 * (rows + columns));
  EXPECT_GE(tiling.column_blocks * columns, call.rows.count * token_columns);
  const size_t sums = static_cast<size_t>(call.rows.count) * tiling.row_blocks * rows;
  EXPECT_TRUE(tiling.slices == 1 || tiling.slices * sums <= slice_sums_floats(device));
}

TEST(VulkanManyColumns, EveryFormatFitsTheLeastDeviceOfEveryVendor) {
  for (Device device :
       {device_of(nvidia, 32, {{16, 8, 32}, {16, 16, 32}}), device_of(nvidia, 32, {}),
        device_of(amd, 32, {{16, 16, 16}}), device_of(amd, 64, {{16, 16, 16}}),
        device_of(amd, 64, {}), device_of(intel, 8, {{8, 8, 32}}),
        device_of(intel, 16, {{8, 16, 32}}), device_of(other, 128, {}),
        device_of(other, 64, {{16, 16, 32}}), device_of(other, 128, {{16, 16, 16}})}) {
    device.shared_bytes = 32 << 10;
    device.most_invocations = 256;
    for (const TypeInfo& type : all_runnable_types()) {
      for (const int tokens : {17, 512}) {
        MatMulArgs call = call_of(type.type, {4096}, tokens);
        for (const bool wide : {false, true}) {
          call.input.wide = wide;
          if (type.quantized) expect_whole_shares(device, call);
        }
      }
    }
  }
}

TEST(VulkanManyColumns, SlicesAreTakenApartOnlyToFillTheDevice) {
  const Device device = device_of(nvidia, 32, {{16, 16, 32}});
  EXPECT_EQ(choose_tiling(device, call_of(TensorType::q4_k, {4096}, 32)).slices, kMaxSlices);
  EXPECT_EQ(choose_tiling(device, call_of(TensorType::q4_k, {4096}, 512)).slices, 1);
}

TEST(VulkanManyColumns, KeysAndValuesRunBesideTheQueriesIfThatSparesAWave) {
  Device device = device_of(nvidia, 32, {{16, 16, 32}});
  const MatMulArgs call = call_of(TensorType::q8_0, {1024, 4096, 1024}, 512);
  Recorder apart(device, nullptr);
  record_many_columns(apart, call);
  ASSERT_EQ(apart.entries().size(), 2);
  EXPECT_FALSE(apart.entries()[0].independent);
  EXPECT_TRUE(apart.entries()[1].independent);

  device.compute_units = 96;
  Recorder together(device, nullptr);
  record_many_columns(together, call);
  EXPECT_EQ(together.entries().size(), 1);
}

}  // namespace
}  // namespace isobit::gpu::vulkan
