#include "backends/gpu/vulkan/host/provider.h"

#include <numeric>

#include "backends/gpu/plan/planner.h"
#include "backends/gpu/vulkan/host/gpu.h"
#include "backends/gpu/vulkan/host/program.h"

namespace isobit::gpu::vulkan {
namespace {

constexpr const char* kBackendName = "vulkan";
// For staging, pipelines and recorded steps.
constexpr uint64_t kRuntimeBytes = uint64_t{192} << 20;

class VulkanBackend final : public Backend {
 public:
  explicit VulkanBackend(const Card& card) : gpu_(Gpu::open(card)) {}

  std::string name() const override { return kBackendName; }
  std::string device() const override {
    return concat(gpu_->card().index, ": ", gpu_->card().device.name);
  }
  bool exact() const override { return true; }

  std::optional<MemoryEstimate> estimate(const Graph& graph, const FunctionOptions& function,
                                         const Limits& limits) const override {
    const std::vector<size_t> blocks = program_blocks(graph, function, limits, *gpu_);
    return MemoryEstimate{std::accumulate(blocks.begin(), blocks.end(), kRuntimeBytes),
                          gpu_->allocator().available()};
  }

  std::unique_ptr<Program> load(Graph graph, const FunctionOptions& function,
                                const Limits& limits) const override {
    Planner::require_known_ops(graph, kBackendName);
    return make_program(std::move(graph), function, limits, gpu_);
  }

 private:
  std::shared_ptr<Gpu> gpu_;
};

Devices find_devices() {
  Devices devices;
  for (const Card& card : find_cards().found) {
    if (card.problem.empty())
      devices.usable.push_back({kBackendName, std::to_string(card.index), card.device.name});
  }
  return devices;
}

std::unique_ptr<Backend> make_backend(const ScheduleOptions& schedule) {
  Cards cards = find_cards();
  std::ranges::stable_sort(cards.found, {}, [](const Card& card) { return card.device.kind; });
  for (const Card& card : cards.found) {
    if (!schedule.device.empty() && schedule.device != std::to_string(card.index)) continue;
    if (card.problem.empty()) return std::make_unique<VulkanBackend>(card);
    cards.problem = concat(card.device.name, ' ', card.problem);
  }
  throw NoUsableDevice(cards.problem, false);
}

}  // namespace

Provider provider() { return {kBackendName, Provider::Priority::never, find_devices, make_backend}; }

}  // namespace isobit::gpu::vulkan
