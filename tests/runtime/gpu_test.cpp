// Whole models on a GPU against the CPU. ISOBIT_TEST_MODEL names a file to check too, and
// ISOBIT_TEST_LARGE gives the random models the widths of real ones.

#include <cstdlib>

#include "backends/op_suite/op_case.h"
#include "base/fail.h"
#include "runtime/odd_batches.h"
#include "runtime/odd_logits.h"
#include "runtime/test_model.h"
#include "support/testing.h"

namespace isobit::test {
namespace {

constexpr int kDrawn = 4;
using Bits = std::vector<uint32_t>;

// `count` sequences of different lengths, `at_once` at a time.
std::vector<Bits> run_batches(const TestModel& model, const char* backend,
                              const FunctionOptions& function, int count, int at_once) {
  const auto engine =
      model.engine({.backend = backend, .context = 256, .sequences = at_once}, function);
  std::vector<Bits> bits(count);
  for (int first = 0; first < count; first += at_once) {
    std::vector<Session> sessions;
    for (int i = first; i < std::min(first + at_once, count); ++i) {
      sessions.push_back(engine->open_session());
      sessions.back().submit(
          recorded(random_tokens(i, i == 3 ? 127 : 1 + i % 11), kDrawn, bits[i]));
    }
    while (engine->step()) {
    }
  }
  return bits;
}

void expect_cpu_bits(const TestModel& model, const FunctionOptions& function) {
  const std::vector<Token> prompt = random_tokens(1, 530);
  const Bits expected = model.logits(prompt, kDrawn, {}, function);
  ASSERT_FALSE(expected.empty());
  for (const int chunk : {1, 7, 512}) {
    EXPECT_TRUE(model.logits(prompt, kDrawn,
                             {.backend = gpu_backend(), .chunk = chunk, .context = 1024},
                             function) == expected)
        << "chunk " << chunk;
  }

  const Placement whole = model.engine({.backend = "reference"})->info().placement[0];
  if (whole.op_counts.contains("expert_matmul")) {
    EXPECT_TRUE(model.logits(prompt, kDrawn,
                             {.backend = gpu_backend(), .cpu_moe = true, .context = 1024},
                             function) == expected)
        << "experts on the CPU";
  }

  const int layers = whole.layers;
  const auto split =
      model.engine({.backend = gpu_backend(), .gpu_layers = layers / 2, .context = 1024}, function);
  EXPECT_EQ(split->info().placement.at(1).layers, layers / 2);
  Bits bits;
  split->open_session().generate(recorded(prompt, kDrawn, bits));
  EXPECT_TRUE(bits == expected) << "half the layers";

  const std::vector<Bits> on_cpu = run_batches(model, "cpu", function, 64, 64);
  EXPECT_TRUE(on_cpu[0] != on_cpu[1]);
  for (const int at_once : {1, 8, 12, 64}) {
    EXPECT_TRUE(run_batches(model, gpu_backend(), function, 64, at_once) == on_cpu)
        << at_once << " at once";
  }
}

void expect_cpu_bits_at_depth(const TestModel& model) {
  const std::vector<Token> prompt = random_tokens(2, 8300);
  EXPECT_TRUE(model.logits(prompt, kDrawn, {.backend = gpu_backend(), .context = 8400}) ==
              model.logits(prompt, kDrawn, {.context = 8400}));
}

using FamilyAndFormat = std::tuple<const char*, TypeInfo>;
class GpuRandomModel : public ::testing::TestWithParam<FamilyAndFormat> {};
INSTANTIATE_TEST_SUITE_P(Gpu, GpuRandomModel,
                         ::testing::Combine(::testing::ValuesIn(kDecoderFamilies),
                                            ::testing::ValuesIn(all_types().begin(),
                                                                all_types().end())),
                         [](const auto& named) {
                           return concat(test_name(std::get<0>(named.param)), "_",
                                         std::get<1>(named.param).name);
                         });

TEST_P(GpuRandomModel, GivesTheCpusBits) {
  SKIP_WITHOUT_GPU();
  const std::string family = std::get<0>(GetParam());
  const TensorType type = std::get<1>(GetParam()).type;
  const bool phi3 = family == "phi3";
  ModelShape shape = {family,         type, 0, 256, 512, 4, 2, 300, 16384, family != "llama",
                      phi3 ? 8302 : 0};
  if (std::getenv("ISOBIT_TEST_LARGE") != nullptr) {
    // Phi-4-mini, or else Llama 3.1 8B, whose MLP would be far too large as an expert.
    const int ffn_width = family == "llama" ? 14336 : 1536;
    shape = phi3 ? ModelShape{family, type, 0, 3072, 8192, 24, 8, 200064, 16384, true, 4096}
                 : ModelShape{family, type, 0, 4096, ffn_width, 32, 8, 128256, 16384, false};
  }
  const TestModel model(shape);
  expect_cpu_bits(model, {ActivationWidth::int8});
  if (type_info(type).quantized) expect_cpu_bits(model, {ActivationWidth::int16});
  // Depth tries attention and state, which the weights' format has no part in.
  if (type == TensorType::q8_0) expect_cpu_bits_at_depth(model);
}

class GpuModelFile : public ::testing::Test {
 protected:
  void SetUp() override {
    SKIP_WITHOUT_GPU();
    if (path_ == nullptr) GTEST_SKIP() << "set ISOBIT_TEST_MODEL to a GGUF file";
  }
  const char* path_ = std::getenv("ISOBIT_TEST_MODEL");
};

TEST_F(GpuModelFile, Int8) { expect_cpu_bits(TestModel(path_), {ActivationWidth::int8}); }
TEST_F(GpuModelFile, Int16) { expect_cpu_bits(TestModel(path_), {ActivationWidth::int16}); }
TEST_F(GpuModelFile, AtDepth) { expect_cpu_bits_at_depth(TestModel(path_)); }

TEST(Gpu, DrawsAndHashesAsTheHostDoes) {
  SKIP_WITHOUT_GPU();
  Random random(1);
  for (const int vocabulary : {300, 140001}) {
    const TestModel model({.vocabulary = vocabulary});
    const auto cpu = model.engine();
    const auto gpu = model.engine({.backend = gpu_backend()});
    for (int attempt = 0; attempt < 120; ++attempt) {
      const int top_ks[] = {0, 1, 2, 40, 299, 5000};
      Request request = {.prompt = random_tokens(attempt, 5), .max_tokens = 6};
      request.sampling = {.repeat_penalty = attempt % 7 == 0 ? 1.3f : 1,
                          .frequency_penalty = attempt % 11 == 0 ? -2.0f : 0,
                          .top_k = top_ks[attempt % 6],
                          .top_p = attempt % 5 == 0 ? 1 : uniform(random, 0, 1),
                          .min_p = random() % 2 == 0 ? 0 : uniform(random, 0, 0.3f),
                          .temperature = attempt % 13 == 0 ? 0 : uniform(random, 0.1f, 3),
                          .seed = random()};
      request.sampling.typical_p = attempt % 9 == 2 ? 0.7f : 1;
      request.sampling.xtc_probability = attempt % 10 == 3 ? 0.5f : 0;
      request.sampling.dry_multiplier = attempt % 3 == 0 ? 2 : 0;
      request.sampling.dry_allowed_length = 0;
      // Huge biases swallow the logits, which makes ties.
      for (int token = 0; token < 200 && attempt % 4 == 1; ++token) {
        request.sampling.logit_bias[token] = token % 3 == 0     ? -infinity()
                                             : attempt % 8 == 1 ? 1e9f
                                                                : 2;
      }
      const Result expected = cpu->open_session().generate(request);
      const Result actual = gpu->open_session().generate(request);
      ASSERT_EQ(actual.tokens, expected.tokens) << attempt;
      ASSERT_EQ(actual.row_hashes, expected.row_hashes) << attempt;
    }
  }
}

TEST(Gpu, FindsTheBestOfAnyRowAsTheHostDoes) {
  SKIP_WITHOUT_GPU();
  for (const int vocabulary : {900, 20001, 262144}) {
    expect_host_draws_and_logprobs(*make_backend({.backend = gpu_backend()}), vocabulary,
                                   {0, 1, 2, 40, 128});
  }
}

// Each matrix comes in several pieces, and the second layer's take the first's room. The first
// step of 300 uses few experts, so the next one finds most of its own missing.
TEST(Gpu, BorrowsExpertsForLargeSteps) {
  SKIP_WITHOUT_GPU();
  const TestModel model({"qwen3moe", TensorType::q8_0, 3, 512, 4096});
  std::vector<Token> prompt = random_tokens(1, 700);
  std::fill_n(prompt.begin(), 300, prompt[0]);
  for (const char* requant : {"", "r8"}) {
    const FunctionOptions function = {.requant = requant};
    const Bits expected = model.logits(prompt, kDrawn, {.backend = gpu_backend()}, function);
    for (const int chunk : {0, 300}) {
      EXPECT_TRUE(model.logits(prompt, kDrawn,
                               {.backend = gpu_backend(), .cpu_moe = true, .chunk = chunk},
                               function) == expected)
          << requant << ", chunk " << chunk;
    }
  }
}

TEST(Gpu, ForksAndFailsSequencesAsTheCpuDoes) {
  SKIP_WITHOUT_GPU();
  TestModel model({.tied = false});
  model.make_token_0_nan();
  const auto engine = model.engine({.backend = gpu_backend(), .sequences = 2});
  Session original = engine->open_session();
  std::vector<Token> prompt = random_tokens(3, 200);
  original.generate({.prompt = prompt, .max_tokens = 1});
  Session fork = original.fork();

  std::vector<Token> spoiled = prompt;
  spoiled[150] = 0;
  prompt[190] = prompt[190] % 299 + 1;
  Bits bits;
  fork.submit({.prompt = spoiled, .max_tokens = 1});
  EXPECT_EQ(original.generate(recorded(prompt, kDrawn, bits)).reused_tokens, 190);
  EXPECT_TRUE(bits == model.logits(prompt, kDrawn));
  EXPECT_NE(fork.result().error.find("not finite"), std::string::npos);
}

TEST(Gpu, PartsPositionsAndGivesTapsAsTheReferenceDoes) {
  SKIP_WITHOUT_GPU();
  for (const char* family : kDecoderFamilies) {
    const auto expected = run_odd_batches(*make_backend({.backend = "reference"}), family);
    const auto gpu = make_backend({.backend = gpu_backend()});
    EXPECT_EQ(op_suite::first_difference(expected, run_odd_batches(*gpu, family)), "") << family;
    EXPECT_TRUE(run_odd_batches(*gpu, family, false) != expected) << family;
  }
}

TEST(Gpu, FitsTheContextOrRefusesBeforeAllocating) {
  SKIP_WITHOUT_GPU();
  const TestModel model({.layers = 64, .context = 1 << 24});
  const EngineInfo fitted = model.engine({.backend = gpu_backend(), .sequences = 64})->info();
  EXPECT_GE(fitted.context, 4096);
  EXPECT_LT(fitted.context, 1 << 24);
  EXPECT_GE(fitted.kv_tokens, fitted.context);
  EXPECT_FAILS(model.engine({.backend = gpu_backend(), .gpu_layers = 64, .context = 1 << 24}),
               "MiB free");
}

}  // namespace
}  // namespace isobit::test
