// --requant, --embd and --kv change the logits, and then no schedule does.

#include <set>

#include "base/fail.h"
#include "runtime/test_model.h"
#include "support/testing.h"

namespace isobit::test {
namespace {

std::vector<FunctionOptions> every_option() {
  std::vector<FunctionOptions> options = {{},
                                          {.keys = KvWidth::int8},
                                          {.values = KvWidth::int8},
                                          {.keys = KvWidth::int8, .values = KvWidth::int8}};
  for (const char* type : {"none", "r8", "q8_0", "q4_0", "q4_0_64", "q4_0_128", "q4_0_c"})
    options.push_back({.requant = type});
  for (const char* type : {"f16", "q8_0", "q8_0_c", "q4_0_128", "q4_0_c"})
    options.push_back({.embedding = type});
  return options;
}

// Rows of 160 and 288 end in short groups.
void expect_reference_bits(const std::vector<ScheduleOptions>& schedules) {
  const std::vector<Token> prompt = random_tokens(1, 24);
  for (const bool tied : {true, false}) {
    const TestModel model(
        {tied ? "llama" : "qwen3moe", TensorType::f32, 2, 160, 288, 5, 1, 300, 64, tied});
    std::set<std::vector<uint32_t>> results;
    for (const FunctionOptions& function : every_option()) {
      const std::vector<uint32_t> expected =
          model.logits(prompt, 3, {.backend = "reference"}, function);
      EXPECT_TRUE(results.insert(expected).second) << "an option had no effect";
      for (const ScheduleOptions& schedule : schedules) {
        EXPECT_TRUE(model.logits(prompt, 3, schedule, function) == expected)
            << "option " << results.size() << ", chunk " << schedule.chunk << ", tied " << tied;
      }
    }
  }
}

TEST(FunctionOptions, GiveTheReferencesBitsOnTheCpu) {
  expect_reference_bits({{.threads = 1}, {.threads = 3, .chunk = 5}});
}

TEST(GpuFunctionOptions, GiveTheReferencesBits) {
  SKIP_WITHOUT_GPU();
  expect_reference_bits({{.backend = gpu_backend()},
                         {.backend = gpu_backend(), .gpu_layers = 1, .chunk = 5},
                         {.backend = gpu_backend(), .cpu_moe = true, .chunk = 7}});
}

TEST(FunctionOptions, AFloatFileIsQ16UnlessItsOwnFunctionIsAskedFor) {
  const TestModel model({"llama", TensorType::f16});
  const std::vector<Token> prompt = random_tokens(1, 8);
  const auto logits = [&](const FunctionOptions& function) {
    return model.logits(prompt, 2, {.backend = "cpu"}, function);
  };
  const auto own = logits({.requant = "none"});
  EXPECT_TRUE(logits({}) == logits({.requant = "q16"}));
  EXPECT_FALSE(logits({}) == own);
  EXPECT_TRUE(logits({ActivationWidth::int16}) == own);
  EXPECT_FALSE(logits({.activations = ActivationWidth::int16, .requant = "q16"}) == own);
}

TEST(FunctionOptions, AQuantizedFileKeepsItsBitsThoughItsRouterIsFloats) {
  const TestModel model({"qwen3moe", TensorType::q8_0});
  const std::vector<Token> prompt = random_tokens(1, 8);
  const auto own = model.logits(prompt, 2, {.backend = "cpu"}, {.requant = "none"});
  EXPECT_TRUE(model.logits(prompt, 2, {.backend = "cpu"}) == own);
  EXPECT_TRUE(model.logits(prompt, 2, {.backend = "cpu"}, {.requant = "q16"}) == own);
  EXPECT_FALSE(model.logits(prompt, 2, {.backend = "cpu"}, {.requant = "r8"}) == own);
}

TEST(FunctionOptions, AnUnknownValueListsTheKnownOnes) {
  const TestModel model;
  EXPECT_FAILS(model.engine({}, {.requant = "q3"}), "q4_0_128");
  EXPECT_FAILS(model.engine({}, {.embedding = "q4_0"}), "q8_0_c");
}

TEST(FunctionOptions, AWeightThatCannotBeRequantizedIsNamed) {
  TestModel model;
  model.make_token_0_nan();
  for (const char* backend : {"cpu", "reference"}) {
    EXPECT_FAILS(model.engine({.backend = backend}, {.embedding = "q4_0_c"}),
                 "'token_embd.weight', row 0");
  }
}

}  // namespace
}  // namespace isobit::test
