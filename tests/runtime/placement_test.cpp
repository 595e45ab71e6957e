// Fitting, splitting, the self-check and the locator, with the CPU standing in for a device.

#include "backends/placement/placement.h"

#include "backends/cpu/cpu_backend.h"
#include "backends/placement/first_difference.h"
#include "backends/placement/fitting.h"
#include "backends/placement/split.h"
#include "backends/providers/registry.h"
#include "families/model.h"
#include "runtime/scheduler.h"
#include "runtime/test_model.h"
#include "support/testing.h"

namespace isobit::test {
namespace {

// A layer takes 10,000 bytes of its memory, and one more for each token of attention state. A
// sequence takes `state_bytes`, a row of a step `row_bytes`, and borrowing experts 5,000.
class StandIn final : public Backend {
 public:
  std::string name() const override { return "stand-in"; }
  std::string device() const override { return "none"; }
  bool exact() const override { return true; }
  std::optional<MemoryEstimate> estimate(const Graph& graph, const FunctionOptions& /*function*/,
                                         const Limits& limits) const override {
    return MemoryEstimate{
        graph.caches.size() * (10000 + (limits.kv_tokens > 0 ? limits.kv_tokens : limits.context)) +
            state_bytes * limits.sequences + row_bytes * (limits.rows + limits.wanted_rows) +
            (graph.lent_experts ? 5000 : 0),
        available};
  }
  std::unique_ptr<Program> load(Graph graph, const FunctionOptions& function,
                                const Limits& limits) const override {
    if (limits.context == failing_context) throw DeviceError("the card fell out");
    for (Node& node : graph.nodes) plant(node);
    for (KvCache& cache : graph.caches) cache.window = window.value_or(cache.window);
    return make_backend({.backend = "cpu"})->load(std::move(graph), function, limits);
  }

  uint64_t available = UINT64_MAX;
  uint64_t state_bytes = 0;
  uint64_t row_bytes = 0;
  int failing_context = 0;
  std::optional<int> window;
  std::function<void(Node&)> plant = [](Node&) {};
};

// One bit of one gain.
void plant_in_norm(Node& node) {
  if (std::holds_alternative<op::RmsNorm>(node.op))
    node.gain[5] = float_from_bits(bits_of(node.gain[5]) ^ 2);
}

class Placing : public ::testing::Test {
 protected:
  PlacedProgram place_on_device(const ScheduleOptions& schedule) {
    const Limits limits = {64, 8, 2, schedule.context == 0 ? shape_.context : schedule.context};
    return place(model_.graph, {.schedule = schedule}, limits, table_);
  }

  ModelShape shape_ = {.layers = 4, .context = 20000};
  std::vector<uint8_t> bytes_ = random_model(shape_);
  gguf::File file_{bytes_, "test"};
  Model model_ = load_model(file_);
  StandIn device_;
  std::vector<Provider> table_ = {
      {"stand-in", Provider::Priority::gpu, nullptr,
       [this](const ScheduleOptions&) { return std::make_unique<StandIn>(device_); }},
      cpu_provider()};
};

TEST_F(Placing, ShrinksTheContextAndThenTheLayers) {
  const auto fitted = [&](uint64_t available, const ScheduleOptions& schedule = {}) {
    device_.available = available;
    const PlacedProgram placed = place_on_device(schedule);
    return std::pair{placed.placement.back().layers, placed.limits.context};
  };
  EXPECT_EQ(fitted(1000000), std::pair(4, 20000));
  EXPECT_EQ(fitted(60000), std::pair(4, 5000));
  EXPECT_EQ(fitted(45000), std::pair(3, 5000));
  EXPECT_EQ(fitted(45000, {.gpu_layers = 2}), std::pair(2, 12500));
  EXPECT_EQ(fitted(45000, {.context = 100}), std::pair(4, 100));
  EXPECT_EQ(fitted(45000, {.context = 20000}), std::pair(1, 20000));
  EXPECT_FAILS(fitted(45000, {.gpu_layers = 99}), "4 of 4 layers with a context of 4096 need");
  EXPECT_FAILS(fitted(100, {.backend = "stand-in"}), "1 of 4 layers");
  EXPECT_EQ(place_on_device({.gpu_layers = 0}).backend, "cpu");
}

TEST_F(Placing, FurtherSessionsTakeHalfOfTheMemoryLeft) {
  device_.available = 4 * (10000 + 3072);
  const auto kv_tokens = [&](int sequences) {
    return place_on_device({.context = 1024, .sequences = sequences}).limits.kv_tokens;
  };
  EXPECT_EQ(kv_tokens(1), 1024);
  EXPECT_EQ(kv_tokens(8), 2048);
}

TEST_F(Placing, ASplitChangesNoBitAndIsReported) {
  const std::vector<Token> prompt = random_tokens(1, 150);
  for (const int layers : {1, 3}) {
    PlacedProgram placed = place_on_device({.gpu_layers = layers});
    EXPECT_EQ(placed.backend, "stand-in+cpu");
    EXPECT_EQ(placed.placement[0].op_counts["attend"], 4 - layers);
    EXPECT_EQ(placed.placement[1].op_counts["attend"], layers);
    Scheduler scheduler(std::move(placed.program), placed.limits, ModelTraits(model_));
    Sequence& original = scheduler.open();
    scheduler.submit(original, {.prompt = prompt, .max_tokens = 3});
    while (scheduler.step()) {
    }
    std::vector<uint32_t> bits;
    scheduler.submit(scheduler.fork(original), recorded(prompt, 5, bits));
    while (scheduler.step()) {
    }
    EXPECT_TRUE(bits == TestModel(shape_).logits(prompt, 5));
  }
}

// Gemma 4's layers each read a part of one early node, which must pass over the parts between.
TEST_F(Placing, AnyListOfBackendsChangesNoBit) {
  const auto cpu = make_cpu_backend("portable", 1);
  const auto reference = make_backend({.backend = "reference"});
  const std::vector<Token> prompt = random_tokens(1, 70);
  for (const char* family : {"gemma4", "qwen35moe"}) {
    const ModelShape shape = {.family = family, .layers = 8};
    const std::vector<uint8_t> bytes = random_model(shape);
    const gguf::File file(bytes, family);
    const Model model = load_model(file);
    const Stretch stretches[] = {
        {&device_, 1, cpu.get()}, {reference.get(), 1}, {cpu.get(), 1}, {&device_, 5}};
    PlacedProgram placed = load_stretches(model.graph, stretches, {}, {32, 8, 1, 256});
    EXPECT_EQ(placed.backend, "stand-in+cpu+reference");
    EXPECT_EQ(placed.placement.back().first_layer, 3);
    Scheduler scheduler(std::move(placed.program), placed.limits, ModelTraits(model));
    std::vector<uint32_t> bits;
    scheduler.submit(scheduler.open(), recorded(prompt, 3, bits));
    while (scheduler.step()) {
    }
    EXPECT_TRUE(bits == TestModel(shape).logits(prompt, 3)) << family;
  }
}

TEST_F(Placing, AutoTriesEachDeviceInTurnAndIsSilentOnlyAboutAbsentOnes) {
  const auto failing = [](const char* name, bool is_present) {
    return Provider{name, Provider::Priority::gpu, nullptr,
                    [=](const ScheduleOptions&) -> std::unique_ptr<Backend> {
                      throw NoUsableDevice("no luck", is_present);
                    }};
  };
  table_.insert(table_.begin(), {failing("absent", false), failing("broken", true)});
  ::testing::internal::CaptureStderr();
  EXPECT_EQ(place_on_device({}).backend, "stand-in");
  EXPECT_EQ(::testing::internal::GetCapturedStderr(), "isobit: not using broken: no luck\n");
  EXPECT_FAILS(place_on_device({.backend = "absent"}),
               "the absent backend cannot be used: no luck");
}

// Gemma 4's last layers read earlier ones' keys, which limits where it can be cut.
TEST_F(Placing, ExpertsOnTheCpuChangeNoBit) {
  const std::vector<Token> prompt = random_tokens(1, 170);
  for (const char* family : {"qwen3moe", "gpt-oss", "gemma4", "qwen35moe"}) {
    const ModelShape shape = {family};
    const std::vector<uint8_t> bytes = random_model(shape);
    const gguf::File file(bytes, family);
    const Model model = load_model(file);
    const int layers = model.graph.layer_count();
    for (const int on_device : {layers, layers - 1}) {
      const auto place_model = [&] {
        return place(model.graph, {.schedule = {.gpu_layers = on_device, .cpu_moe = true}},
                     {64, 8, 1, 256}, table_);
      };
      if (!can_split_before_layer(model.graph, layers - on_device)) {
        EXPECT_FAILS(place_model(), "cannot be split before layer");
        continue;
      }
      PlacedProgram placed = place_model();
      EXPECT_FALSE(placed.placement.back().op_counts.contains("expert_matmul"));
      EXPECT_GT(placed.placement.back().op_counts["delegate"], 0) << family;
      Scheduler scheduler(std::move(placed.program), placed.limits, ModelTraits(model));
      std::vector<uint32_t> bits;
      scheduler.submit(scheduler.open(), recorded(prompt, 3, bits));
      while (scheduler.step()) {
      }
      EXPECT_TRUE(bits == TestModel(shape).logits(prompt, 3)) << family;
    }
  }
}

TEST_F(Placing, BorrowingAndLargerStepsTakeOnlyWhatTheLayersLeave) {
  const std::vector<uint8_t> bytes = random_model({.family = "qwen3moe", .layers = 2});
  const gguf::File file(bytes, "test");
  const Model model = load_model(file);
  device_.row_bytes = 1;
  const auto fitted = [&](uint64_t spare, ScheduleOptions schedule) {
    schedule.context = 1000;
    device_.available = 2 * (10000 + 1000) + 512 + 64 + spare;
    const DeviceFit fit = fit_device(device_, model.graph, {{}, schedule}, {512, 64, 1, 1000});
    EXPECT_EQ(fit.layers, 2);
    return std::tuple(fit.borrows_experts, fit.limits.rows, fit.limits.wanted_rows);
  };
  EXPECT_EQ(fitted(9000, {.cpu_moe = true}), std::tuple(true, 2048, 64));
  EXPECT_EQ(fitted(6000, {.cpu_moe = true}), std::tuple(true, 1024, 64));
  EXPECT_EQ(fitted(5000, {.cpu_moe = true}), std::tuple(true, 512, 64));
  EXPECT_EQ(fitted(4999, {.cpu_moe = true}), std::tuple(false, 512, 64));
  EXPECT_EQ(fitted(9000, {.cpu_moe = true, .chunk = 512}), std::tuple(true, 512, 64));
  EXPECT_EQ(fitted(9000, {}), std::tuple(false, 512, 64));
  EXPECT_EQ(fitted(9000, {.scores_texts = true}), std::tuple(false, 2048, 2048));
  EXPECT_EQ(fitted(0, {.scores_texts = true}), std::tuple(false, 512, 64));
}

TEST_F(Placing, TheSelfCheckRefusesADeviceWhoseBitsDiffer) {
  device_.plant = plant_in_norm;
  EXPECT_FAILS(place_on_device({.backend = "stand-in"}), "failed the self-check");
}

TEST_F(Placing, AutoTakesTheCpuFromADeviceThatIsFullOrFailsAndSaysWhy) {
  const auto expect_cpu = [&](const char* why) {
    ::testing::internal::CaptureStderr();
    EXPECT_EQ(place_on_device({}).backend, "cpu");
    EXPECT_NE(::testing::internal::GetCapturedStderr().find(why), std::string::npos);
    EXPECT_FAILS(place_on_device({.backend = "stand-in"}), why);
    EXPECT_FAILS(place_on_device({.device = "0"}), why);
    EXPECT_FAILS(place_on_device({.gpu_layers = 1}), why);
    device_ = {};
  };
  device_.available = 100;
  expect_cpu("which has 0 MiB free");
  device_.failing_context = shape_.context;
  expect_cpu("the card fell out");
  device_.plant = plant_in_norm;
  expect_cpu("failed the self-check");
  EXPECT_EQ(place_on_device({}).backend, "stand-in");
}

TEST_F(Placing, StatesFollowTheMemoryAndRequestsBeyondThemWait) {
  for (const char* family : {"qwen35", "gemma3"}) {
    const std::vector<uint8_t> bytes = random_model({family});
    const gguf::File file(bytes, family);
    const Model model = load_model(file);
    std::vector<uint32_t> alone = TestModel(ModelShape{family}).logits(random_tokens(1, 40), 12);
    device_.state_bytes = 1000;
    for (const int states : {1, 3, 14}) {
      device_.available = model.graph.caches.size() * (10000 + 1024) + states * 1000;
      PlacedProgram placed = place(model.graph, {.schedule = {.sequences = 6, .kv_tokens = 1024}},
                                   {64, 8, 14, 1024}, table_);
      EXPECT_EQ(placed.backend, "stand-in");
      EXPECT_EQ(placed.limits.sequences, states);
      Scheduler scheduler(std::move(placed.program), placed.limits, ModelTraits(model),
                          {.cached_prompts = 8, .sessions = 6});
      std::vector<std::vector<uint32_t>> bits(6);
      for (auto& own : bits)
        scheduler.submit(scheduler.open(), recorded(random_tokens(1, 40), 12, own));
      while (scheduler.step()) {
      }
      for (const auto& own : bits) EXPECT_TRUE(own == alone) << family << ' ' << states;
    }
  }
}

TEST_F(Placing, TheHostsStateFitsWhatIsLeftUnlessItWasAskedFor) {
  const Limits wanted = {64, 8, 2, 20000, 40000};
  const auto cpu = make_cpu_backend("auto", 1);
  const uint64_t needed = cpu->host_state_bytes(model_.graph, {}, wanted);
  const auto fitted = [&](uint64_t left, const ScheduleOptions& schedule = {}) {
    return fit_host(*cpu, model_.graph, {.schedule = schedule}, wanted, left);
  };
  EXPECT_EQ(fitted(2 * needed).kv_tokens, 40000);
  EXPECT_EQ(fitted(needed).context, 20000);
  EXPECT_LT(fitted(needed).kv_tokens, 30000);
  EXPECT_LT(fitted(needed / 2).context, 15000);
  EXPECT_GT(fitted(needed / 2).context, 10000);
  EXPECT_EQ(fitted(needed / 2, {.context = 20000}).context, 20000);
}

TEST_F(Placing, TheLocatorNamesTheFirstLayerOpAndElement) {
  const auto locate = [&] {
    return find_first_difference(model_.graph, {}, device_, *make_backend({.backend = "reference"}),
                                 random_tokens(1, 21), std::vector{20, 1});
  };
  EXPECT_FALSE(locate());
  device_.plant = [](Node& node) {
    if (node.layer >= 2) plant_in_norm(node);
  };
  EXPECT_NE(describe(locate().value_or(Difference{}))
                .find("layer 2, node 33, rms_norm, position 0, element 5"),
            std::string::npos);
  device_.plant = [](Node&) {};
  device_.window = 20;
  EXPECT_NE(describe(locate().value_or(Difference{})).find("layer 0, node 8, attend, position 20"),
            std::string::npos);
}

}  // namespace
}  // namespace isobit::test
