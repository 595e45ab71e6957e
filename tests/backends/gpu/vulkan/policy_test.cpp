// What the Vulkan backend decides without a device.

#include <map>
#include <random>
#include <utility>

#include "backends/gpu/vulkan/choice.h"
#include "backends/gpu/vulkan/submissions.h"
#include "support/testing.h"

namespace isobit::gpu::vulkan {
namespace {

using enum Device::Kind;

TEST(VulkanChoice, AutoTakesAnIntegratedGpuOnlyOnMeritAndNeverSoftware) {
  const auto claim = [](Device::Kind kind, const ScheduleOptions& schedule, bool fast_dots = true) {
    return claim_of({.kind = kind, .has_fast_dots = fast_dots}, schedule);
  };
  EXPECT_EQ(claim(discrete, {}), Claim::outright);
  EXPECT_EQ(claim(integrated, {}), Claim::if_faster_than_cpu);
  EXPECT_EQ(claim(integrated, {}, false), Claim::none);
  EXPECT_EQ(claim(software, {}), Claim::none);
  for (const ScheduleOptions& wants_gpu : {ScheduleOptions{.gpu_layers = 3}, {.device = "0"}}) {
    EXPECT_EQ(claim(integrated, wants_gpu, false), Claim::outright);
    EXPECT_EQ(claim(software, wants_gpu), Claim::none);
  }
  EXPECT_EQ(claim(software, {.backend = "vulkan"}), Claim::outright);
}

TEST(VulkanRecorder, KeepsTheBarrierOfADispatchThatHasNoGroups) {
  const Device device = {.subgroup_size = 8};
  Recorder recorder(device, nullptr);
  recorder.dispatch({.shader = "first"}, 0);
  recorder.dispatch({.shader = "empty", .groups = {4, 0}}, 0);
  recorder.dispatch({.shader = "sibling", .independent = true}, 0);
  recorder.dispatch({.shader = "next sibling", .independent = true}, 0);
  ASSERT_EQ(recorder.entries().size(), 3);
  EXPECT_FALSE(recorder.entries()[1].independent);
  EXPECT_TRUE(recorder.entries()[2].independent);
}

TEST(VulkanSubmissions, AreShortAndRunEachWorkgroupOnceInOrder) {
  constexpr double kMostWork = 1000;
  std::mt19937 random(1);
  const auto below = [&](int end) { return static_cast<int>(random() % end); };
  std::vector<Recorder::Entry> entries(200);
  size_t all_groups = 0;
  double all_work = 0;
  for (Recorder::Entry& entry : entries) {
    entry.groups = {1 + below(20), 1 + below(5), 1 + below(3)};
    const int groups = entry.groups.x * entry.groups.y * entry.groups.z;
    entry.work = groups * below(below(2) == 0 ? 3 : 900);
    all_groups += groups;
    all_work += entry.work;
  }
  const std::vector<Submission> submissions = cut_into_submissions(entries, kMostWork);
  EXPECT_LE(submissions.size(), 2 * all_work / kMostWork + 1);

  std::map<std::array<size_t, 4>, int> runs;
  size_t last_entry = 0;
  for (const Submission& parts : submissions) {
    double work = 0;
    for (const auto& [entry, first, count, part_work] : parts) {
      EXPECT_GE(entry, std::exchange(last_entry, entry));
      const auto [x, y, z] = entries[entry].groups;
      EXPECT_TRUE(first[0] + count[0] <= x && first[1] + count[1] <= y && first[2] + count[2] <= z);
      for (int i = 0; i < count[0] * count[1] * count[2]; ++i) {
        work += entries[entry].work / (x * y * z);
        ++runs[{entry, size_t(first[0] + i % count[0]), size_t(first[1] + i / count[0] % count[1]),
                size_t(first[2] + i / count[0] / count[1])}];
      }
    }
    EXPECT_LE(work, kMostWork + 1e-6);
  }
  EXPECT_EQ(runs.size(), all_groups);
  EXPECT_TRUE(std::ranges::all_of(runs, [](const auto& group) { return group.second == 1; }));
  EXPECT_EQ(cut_into_submissions(entries, all_work).size(), 1);
}

}  // namespace
}  // namespace isobit::gpu::vulkan
