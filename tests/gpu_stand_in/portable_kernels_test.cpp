// The portable kernels must give the reference's bytes at either wave width. ISOBIT_TEST_LARGE runs
// every case of the op suite at both, and ISOBIT_TEST_MODEL names a file to check too.

#include <cstdlib>

#include "backends/gpu/cuda/architectures.h"
#include "backends/gpu/cuda/cuda_backend.h"
#include "backends/gpu/cuda/kernels.h"
#include "backends/gpu/plan/packing.h"
#include "backends/op_suite/op_case.h"
#include "backends/placement/self_check.h"
#include "backends/reference/reference_backend.h"
#include "formats/long_rows.h"
#include "gpu_stand_in/stand_in.h"
#include "runtime/odd_batches.h"
#include "runtime/odd_logits.h"
#include "runtime/test_model.h"
#include "support/testing.h"

namespace isobit::test {
namespace {

using namespace op_suite;

constexpr stand_in::Device kDevices[] = {{"gfx1100", 32, false}, {"gfx90a:xnack-", 64, true}};

std::unique_ptr<Backend> make_stand_in(const ScheduleOptions& schedule = {}) {
  return gpu::cuda_provider().make(schedule);
}

class StandIn : public ::testing::Test {
 protected:
  void SetUp() override {
    stand_in::device = {};
    register_backend("stand-in", make_stand_in);
  }
};

// The short form takes every `stride`-th case, on the devices in turn. Routing votes across a warp,
// which the width of a wave changes, so it always runs on both.
void expect_reference_bytes(void (*for_each_case)(const CaseVisitor&), int stride) {
  const bool all = std::getenv("ISOBIT_TEST_LARGE") != nullptr;
  int index = 0;
  int runs = 0;
  for_each_case([&](const OpCase& op_case) {
    const bool on_both = all || op_case.name.starts_with("route");
    if (!on_both && index++ % stride != 0) return;
    const std::vector<float> expected = run_case(*make_reference_backend(), op_case);
    for (int i = 0; i < (on_both ? 2 : 1); ++i) {
      stand_in::device = kDevices[runs++ % 2];
      EXPECT_EQ(first_difference(expected, run_case(*make_stand_in(), op_case)), "")
          << op_case.name << ", in waves of " << stand_in::device.wave;
    }
  });
  EXPECT_GE(runs, 2);
}

TEST_F(StandIn, MatMul) { expect_reference_bytes(for_each_matmul_case, 7); }
TEST_F(StandIn, RowOpsAndLayers) { expect_reference_bytes(for_each_row_op_case, 5); }
TEST_F(StandIn, Experts) { expect_reference_bytes(for_each_expert_case, 11); }
TEST_F(StandIn, LongSums) { expect_reference_bytes(for_each_long_sum_case, 13); }
TEST_F(StandIn, ExpertsWithLongSums) { expect_reference_bytes(for_each_long_sum_expert_case, 7); }
TEST_F(StandIn, Recurrence) { expect_reference_bytes(for_each_recurrent_case, 7); }
TEST_F(StandIn, Attention) { expect_reference_bytes(for_each_attention_case, 7); }

void expect_cpu_results(const TestModel& model, const FunctionOptions& function) {
  const auto generate = [&](const char* backend) {
    Request request = {.prompt = random_tokens(1, 11), .max_tokens = 6};
    request.sampling = {.top_k = 40, .top_p = 0.9f, .temperature = 2, .seed = 3};
    return model.engine({.backend = backend, .context = 256}, function)
        ->open_session()
        .generate(request);
  };
  const Result expected = generate("cpu");
  ASSERT_EQ(expected.row_hashes.size(), 6);
  for (const stand_in::Device& device : kDevices) {
    stand_in::device = device;
    const Result actual = generate("stand-in");
    EXPECT_EQ(actual.row_hashes, expected.row_hashes) << "in waves of " << device.wave;
    EXPECT_EQ(actual.tokens, expected.tokens) << "in waves of " << device.wave;
  }
}

TEST_F(StandIn, DrawsAndHashesAsTheCpuDoes) {
  expect_cpu_results(TestModel({.vocabulary = 20000}), {});
}

TEST_F(StandIn, FindsTheBestOfAnyRowAsTheHostDoes) {
  stand_in::device = kDevices[1];
  expect_host_draws_and_logprobs(*make_stand_in(), 5003, {0, 128});
}

TEST_F(StandIn, BorrowsExpertsOfEveryFormat) {
  Graph model = {.nodes = {{op::ExpertMatMul{}}}};
  const auto cpu = make_backend({.backend = "cpu", .threads = 1});
  const auto check = [&](TensorType type) {
    model.weights = {{.type = type}};
    EXPECT_NO_THROW(check_borrowing(*make_stand_in(), *cpu, model, {})) << type_info(type).name;
  };
  for (const TypeInfo& info : all_types()) check(info.type);
  for (const TensorType type : kLongRowTypes) check(type);
}

TEST_F(StandIn, PartsPositionsAndGivesTapsAsTheReferenceDoes) {
  const std::vector<float> expected = run_odd_batches(*make_reference_backend(), "gpt-oss");
  EXPECT_EQ(first_difference(expected, run_odd_batches(*make_stand_in(), "gpt-oss")), "");
  EXPECT_TRUE(run_odd_batches(*make_reference_backend(), "gpt-oss", false) != expected);
}

TEST_F(StandIn, TheHostPacksAsTheKernelDoes) {
  constexpr int kRows = 37;
  constexpr int kColumns = 768;
  Random random(1);
  stand_in::Stream stream;
  std::vector<TypeInfo> types(all_types().begin(), all_types().end());
  for (const TensorType type : kLongRowTypes) types.push_back(type_info(type));
  for (const TypeInfo& type : types) {
    const std::vector<uint8_t> rows = random_weights(random, type.type, kRows, kColumns);
    const gpu::MatrixShape shape = gpu::shape_of(type.type, kRows, kColumns);
    std::vector<uint8_t> by_kernel(shape.data_bytes + shape.scale_bytes);
    std::vector<uint8_t> by_host = by_kernel;
    gpu::pack_rows({&stream}, shape.at(by_kernel.data()), rows.data(), 0, kRows);
    gpu::pack_on_host(shape.at(by_host.data()), rows.data(), 0, 32);
    EXPECT_TRUE(by_host != by_kernel) << type.name;
    gpu::pack_on_host(shape.at(by_host.data()), &rows[32 * row_bytes(type.type, kColumns)], 32,
                      kRows - 32);
    EXPECT_TRUE(by_host == by_kernel) << type.name;
  }
}

TEST_F(StandIn, ModelFile) {
  const char* path = std::getenv("ISOBIT_TEST_MODEL");
  if (path == nullptr) GTEST_SKIP() << "set ISOBIT_TEST_MODEL to a GGUF file";
  expect_cpu_results(TestModel(path), {ActivationWidth::int8});
  expect_cpu_results(TestModel(path), {ActivationWidth::int16});
}

TEST_F(StandIn, AFaultyDotFailsTheOpSuiteAndTheSelfCheck) {
  stand_in::device.faulty_dot = true;
  int planted = 0;
  const auto expect_difference = [&](const OpCase& op_case) {
    if (op_case.name != "embed, Q4_K, tied" &&
        !op_case.name.starts_with("attention, 1/1 heads of 2,"))
      return;
    EXPECT_NE(first_difference(run_case(*make_reference_backend(), op_case),
                               run_case(*make_stand_in(), op_case)),
              "")
        << op_case.name;
    ++planted;
  };
  for_each_embed_case(expect_difference);
  for_each_attention_case(expect_difference);
  EXPECT_EQ(planted, 4);
  EXPECT_FAILS(TestModel().engine({.backend = "stand-in"}),
               "hip (0: stand-in) failed the self-check");
}

TEST_F(StandIn, ACardThatTheBuildLacksIsRefused) {
  stand_in::device.architecture = "gfx110";
  const Devices cards = gpu::cuda_provider().find_devices();
  EXPECT_TRUE(cards.usable.empty());
  EXPECT_EQ(cards.problem,
            "stand-in is gfx110, and this build is for gfx90a gfx1100; "
            "build with -DCMAKE_HIP_ARCHITECTURES=gfx110");
}

TEST(KernelSet, FollowsTheSharedMemoryOfTheCardsThatRunTheCode) {
  using gpu::KernelSet;
  EXPECT_EQ(gpu::kernel_set_of(75), KernelSet::portable);
  for (const int capability : {80, 86, 87, 89, 120, 121})
    EXPECT_EQ(gpu::kernel_set_of(capability), KernelSet::compact);
  for (const int capability : {90, 100, 110})
    EXPECT_EQ(gpu::kernel_set_of(capability), KernelSet::roomy);
}

}  // namespace
}  // namespace isobit::test
