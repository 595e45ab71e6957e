// Every op and format on every backend must give the reference's bytes.

#include <algorithm>
#include <cmath>

#include "backends/op_suite/op_case.h"
#include "backends/providers/registry.h"
#include "base/fail.h"
#include "support/gpu.h"
#include "support/testing.h"

namespace isobit::test {
namespace {

using namespace op_suite;

std::unique_ptr<Backend> reference() { return make_backend({.backend = "reference"}); }

std::vector<std::unique_ptr<Backend>> backends_named(const std::string& name) {
  std::vector<std::unique_ptr<Backend>> backends;
  for (const DeviceListing& device : list_devices()) {
    if (device.backend != name) continue;
    backends.push_back(make_backend({.backend = name, .device = device.device, .threads = 3}));
  }
  if (name == "cpu") backends.push_back(make_backend({.backend = name, .threads = 1}));
  return backends;
}

void expect_reference_bytes(const std::string& kind, void (*for_each_case)(const CaseVisitor&)) {
  if (kind == "gpu") {
    SKIP_WITHOUT_GPU();
  }
  const auto backends = backends_named(kind == "gpu" ? gpu_backend() : kind);
  ASSERT_FALSE(backends.empty());
  int cases = 0;
  int checked = 0;
  size_t values = 0;
  size_t finite = 0;
  for_each_case([&](const OpCase& op_case) {
    if (const int index = cases++; kind == "gpu" && !is_sampled_on_gpu(index)) return;
    const std::vector<float> expected = run_case(*reference(), op_case);
    for (const auto& backend : backends) {
      EXPECT_EQ(first_difference(expected, run_case(*backend, op_case)), "")
          << op_case.name << " on " << backend->name() << " (" << backend->device() << ")";
    }
    ++checked;
    values += expected.size();
    finite += std::count_if(expected.begin(), expected.end(), is_finite);
  });
  EXPECT_GT(cases, 30);
  EXPECT_GT(finite, 0);
  if (checked < cases) return;
  // NaNs all agree, so a suite that drowned in them would check nothing.
  EXPECT_GT(finite, values * 2 / 3);
  EXPECT_LT(finite, values);
}

class OnEveryDevice : public ::testing::TestWithParam<std::string> {};
INSTANTIATE_TEST_SUITE_P(OpSuite, OnEveryDevice, ::testing::Values("cpu", "gpu"),
                         [](const auto& named) { return named.param; });

TEST_P(OnEveryDevice, MatMul) { expect_reference_bytes(GetParam(), for_each_matmul_case); }
TEST_P(OnEveryDevice, RowOpsAndLayers) { expect_reference_bytes(GetParam(), for_each_row_op_case); }
TEST_P(OnEveryDevice, Experts) { expect_reference_bytes(GetParam(), for_each_expert_case); }
TEST_P(OnEveryDevice, Recurrence) { expect_reference_bytes(GetParam(), for_each_recurrent_case); }
TEST_P(OnEveryDevice, Attention) { expect_reference_bytes(GetParam(), for_each_attention_case); }

TEST_P(OnEveryDevice, LongSums) {
  expect_reference_bytes(GetParam(), [](const CaseVisitor& visit) {
    for_each_long_sum_case(visit);
    for_each_tall_long_sum_case(visit);
    for_each_long_sum_expert_case(visit);
  });
}

TEST(OpSuite, TallMatMulOnTheGpu) { expect_reference_bytes("gpu", for_each_tall_matmul_case); }
TEST(OpSuite, LongMatMulOnTheGpu) { expect_reference_bytes("gpu", for_each_long_matmul_case); }

template <class Item>
void swap_first_and_last_blocks(std::vector<Item>& rows, size_t row_length, size_t block) {
  for (auto row = rows.begin(); row != rows.end(); row += row_length) {
    std::swap_ranges(row, row + block, row + row_length - block);
  }
}

// Swapping two blocks of both operands keeps every term and changes only the order of the sum.
TEST(OpSuite, APlantedChangeOfSummationOrderFails) {
  const auto cpu = make_backend({.backend = "cpu"});
  int planted_cases = 0;
  for_each_matmul_case([&](const OpCase& op_case) {
    const Weight& weight = op_case.graph.weights[0];
    const TypeInfo& type = type_info(weight.type);
    if (weight.rows != 33 || type.blocks_per_scale > 1) return;
    OpCase planted = op_case;
    swap_first_and_last_blocks(planted.inputs[0], weight.columns, type.block_weights);
    swap_first_and_last_blocks(planted.weight_bytes[0], row_bytes(weight.type, weight.columns),
                               type.block_bytes);
    planted.graph.weights[0].data = planted.weight_bytes[0].data();

    const std::vector<float> expected = run_case(*reference(), op_case);
    const std::vector<float> reordered = run_case(*cpu, planted);
    EXPECT_NEAR(reordered[0], expected[0], 1e-4) << "a tolerance would have let it through";
    EXPECT_NE(first_difference(expected, reordered), "") << op_case.name;
    ++planted_cases;
  });
  EXPECT_EQ(planted_cases, 2 * std::ssize(all_types()));
}

TEST(OpSuite, ComparesBytesNotValues) {
  EXPECT_NE(first_difference({0.0f}, {-0.0f}), "");
  EXPECT_NE(first_difference({1.0f}, {quiet_nan()}), "");
  EXPECT_EQ(first_difference({quiet_nan()}, {-quiet_nan()}), "");
}

TEST(Registry, NeverFallsBack) {
  EXPECT_FAILS(make_backend({.backend = "quantum"}), "no backend 'quantum'");
  EXPECT_FAILS(make_backend({.backend = "cpu", .isa = "mmx"}), "'mmx' cannot be used here");
  EXPECT_FAILS(make_backend({.backend = "cpu", .gpu_layers = 3}), "needs a GPU backend");
  EXPECT_FAILS(make_backend({.backend = "cuda", .device = "99"}), "cuda");
  if (!backends_named("cuda").empty()) return;
  EXPECT_FAILS(make_backend({.backend = "cuda"}), "the cuda backend cannot be used");
  EXPECT_FAILS(make_backend({.gpu_layers = 3}), "the cuda backend cannot be used");
  EXPECT_EQ(make_backend({})->name(), "cpu");
}

}  // namespace
}  // namespace isobit::test
