// Faults are injected into the table of the driver's functions, so the product needs no hooks.

#include <climits>
#include <cmath>
#include <fstream>

#include "backends/gpu/vulkan/choice.h"
#include "backends/gpu/vulkan/host/gpu.h"
#include "graph/builder.h"
#include "runtime/test_model.h"
#include "support/testing.h"

namespace isobit::gpu::vulkan {
namespace {

using namespace test;
using Functions = std::remove_reference_t<decltype(VULKAN_HPP_DEFAULT_DISPATCHER)>;

Functions real;
int live_allocations;
int submissions;
size_t cached_bytes_read;
// The call that takes one of these to zero fails, and so do all later ones.
int allocations_left;
int submissions_left;

void watch(Functions& functions) {
  functions.vkAllocateMemory = [](VkDevice device, auto... rest) {
    if (--allocations_left <= 0) return VK_ERROR_OUT_OF_DEVICE_MEMORY;
    ++live_allocations;
    return real.vkAllocateMemory(device, rest...);
  };
  functions.vkFreeMemory = [](VkDevice device, auto... rest) {
    --live_allocations;
    real.vkFreeMemory(device, rest...);
  };
  functions.vkQueueSubmit = [](VkQueue queue, auto... rest) {
    ++submissions;
    return --submissions_left <= 0 ? VK_ERROR_DEVICE_LOST : real.vkQueueSubmit(queue, rest...);
  };
  functions.vkQueueWaitIdle = [](VkQueue queue) {
    const VkResult result = real.vkQueueWaitIdle(queue);
    return submissions_left <= 0 ? VK_ERROR_DEVICE_LOST : result;
  };
  functions.vkCreatePipelineCache = [](VkDevice device, auto* info, auto... rest) {
    cached_bytes_read += info->initialDataSize;
    return real.vkCreatePipelineCache(device, info, rest...);
  };
}

class VulkanDevice : public ::testing::Test {
 protected:
  void SetUp() override {
    if (gpu_backend() != std::string_view("vulkan")) GTEST_SKIP() << "set ISOBIT_TEST_GPU=vulkan";
    schedule_.device = std::to_string(std::stoi(make_backend(schedule_)->device()));
    card_ = find_cards().found.at(std::stoi(schedule_.device));
    real = VULKAN_HPP_DEFAULT_DISPATCHER;
    watch(VULKAN_HPP_DEFAULT_DISPATCHER);
    live_allocations = submissions = 0;
    allocations_left = submissions_left = INT_MAX;
  }

  void TearDown() override {
    if (card_.handle) VULKAN_HPP_DEFAULT_DISPATCHER = real;
    EXPECT_EQ(live_allocations, 0);
  }

  std::unique_ptr<Program> load_a_sum(const std::filesystem::path& cache = {}) const {
    GraphBuilder builder;
    const Value x = builder.input(2);
    Graph graph = builder.finish({builder.add(x, x)});
    graph.loader = std::make_shared<WeightLoader>(WeightCacheOptions{cache});
    auto program = make_backend(schedule_)->load(graph, {}, {1, 1, 1, 1});
    const float row[] = {1, 3};
    program->run({{{0, 0, program->sequences().open(), false}}, {0}, {row}});
    EXPECT_EQ(program->output(0, 0)[1], 6);
    return program;
  }

  const TestModel model_{{.context = 1 << 16}};
  ScheduleOptions schedule_ = {.backend = "vulkan", .context = 1024, .sequences = 3};
  Card card_{};
};

TEST_F(VulkanDevice, WhenLostPoisonsItsEngineAndStartsAgainForTheNext) {
  const auto engine = model_.engine(schedule_);
  Session first = engine->open_session();
  Session second = engine->open_session();
  second.submit({.prompt = {4, 5}, .max_tokens = 9});
  Request request = {.prompt = {1, 2, 3}, .max_tokens = 9};
  request.on_token = [](const Drawn&) {
    submissions_left = 1;
    return true;
  };
  const std::shared_ptr<Gpu> lost = Gpu::open(card_);
  EXPECT_FAILS(first.generate(request), "Vulkan failed while running a step: ErrorDeviceLost");
  EXPECT_EQ(first.result().tokens.size(), 1);
  EXPECT_EQ(second.result().finish_reason, FinishReason::error);
  EXPECT_FAILS(engine->step(), "stopped after a device error");
  EXPECT_THROW(engine->open_session(), DeviceError);

  submissions_left = INT_MAX;
  EXPECT_NE(Gpu::open(card_), lost);
  load_a_sum();
}

TEST_F(VulkanDevice, LeaksNothingWhenAnAllocationFails) {
  const std::shared_ptr<Gpu> gpu = Gpu::open(card_);
  load_a_sum();
  const int before = allocations_left;
  load_a_sum();
  const int kept = live_allocations;
  for (int failing = before - allocations_left; failing > 0; --failing) {
    allocations_left = failing;
    EXPECT_FAILS(load_a_sum(), "out of memory");
    EXPECT_EQ(live_allocations, kept);
  }
}

TEST_F(VulkanDevice, IsRefusedIfItsBitsDiffer) {
  const std::shared_ptr<Gpu> gpu = Gpu::open(card_);
  EXPECT_EQ(model_.engine(schedule_)->info().backend, "vulkan");
  // Every copy has its second word in the place of its first.
  VULKAN_HPP_DEFAULT_DISPATCHER.vkCmdCopyBuffer = [](VkCommandBuffer commands, VkBuffer from,
                                                     VkBuffer to, uint32_t count, auto* pieces) {
    std::vector<VkBufferCopy> wrong(pieces, pieces + count);
    wrong.push_back({pieces->srcOffset + 4, pieces->dstOffset, 4});
    wrong[0] = {pieces->srcOffset + 4, pieces->dstOffset + 4, pieces->size - 4};
    real.vkCmdCopyBuffer(commands, from, to, count + 1, wrong.data());
  };
  EXPECT_FAILS(model_.engine(schedule_), "failed the self-check");
}

TEST_F(VulkanDevice, KeepsItsBitsWithShortSubmissionsAndSmallBuffers) {
  const std::vector<Token> prompt = random_tokens(1, 140);
  const auto run = [&](const Card& card) {
    const std::shared_ptr<Gpu> gpu = Gpu::open(card);
    const auto engine = model_.engine(schedule_);
    Session original = engine->open_session();
    original.generate({.prompt = {prompt.begin(), prompt.end() - 1}, .max_tokens = 1});
    // The fork copies a page.
    std::vector<uint32_t> bits;
    original.fork().generate(recorded(prompt, 3, bits));
    EXPECT_TRUE(bits == model_.logits(prompt, 3));
    submissions = 0;
    original.generate({.prompt = random_tokens(2, 139), .max_tokens = 1});
    return std::pair(submissions, live_allocations);
  };
  schedule_.context = schedule_.kv_tokens = 1 << 16;
  const auto [few_submissions, few_allocations] = run(card_);
  card_.most_work = 1 << 16;
  card_.largest_buffer = 40 << 20;
  const auto [many_submissions, many_allocations] = run(card_);
  EXPECT_EQ(few_submissions, 1);
  EXPECT_GT(many_submissions, 30);
  EXPECT_GT(many_allocations, few_allocations);

  card_.largest_buffer = 20 << 20;
  const std::shared_ptr<Gpu> gpu = Gpu::open(card_);
  EXPECT_FAILS(model_.engine(schedule_), "MiB that " + card_.device.name + " allows");
}

TEST_F(VulkanDevice, FindsItsPipelinesInTheCacheUnlessThatIsDamaged) {
  const TempDir cache;
  const auto bytes_read = [&] {
    cached_bytes_read = 0;
    load_a_sum(cache.path());
    return cached_bytes_read;
  };
  EXPECT_EQ(bytes_read(), 0);
  EXPECT_GT(bytes_read(), 0);
  for (const std::filesystem::path& file : std::filesystem::directory_iterator(cache.path())) {
    if (file.extension() == ".data") std::fstream(file).seekp(9).put('?');
  }
  EXPECT_EQ(bytes_read(), 0);
  EXPECT_GT(bytes_read(), 0);

  ++card_.properties.driverVersion;
  const std::shared_ptr<Gpu> updated = Gpu::open(card_);
  EXPECT_EQ(bytes_read(), 0);
}

TEST_F(VulkanDevice, IsListedByAWordThatChoosesIt) {
  const std::vector<DeviceListing> rows = list_devices();
  const auto found = std::ranges::find_if(rows, [&](const DeviceListing& row) {
    return row.backend == "vulkan" && row.device == schedule_.device;
  });
  ASSERT_NE(found, rows.end());
  EXPECT_TRUE(found->detail.starts_with(card_.device.name));
  EXPECT_FAILS(make_backend({.backend = "vulkan", .device = "99"}), "no usable vulkan device '99'");
  if (card_.device.kind != Device::Kind::software) return;
  EXPECT_GT(found, std::ranges::find(rows, "cpu", &DeviceListing::backend));
  EXPECT_EQ(make_backend({})->device().find(card_.device.name), std::string::npos);
}

TEST_F(VulkanDevice, RunsTheTrialAgainstTheCpu) {
  if (card_.device.kind == Device::Kind::software) GTEST_SKIP() << "it would take minutes";
  EXPECT_TRUE(std::isnormal(trial_seconds(*make_backend(schedule_))));
}

TEST(VulkanChoice, TheTrialRunsOnTheCpu) {
  EXPECT_TRUE(std::isnormal(trial_seconds(*make_backend({.backend = "cpu"}))));
}

}  // namespace
}  // namespace isobit::gpu::vulkan
