#include "backends/gpu/vulkan/host/provider.h"

#include <numeric>

#include "backends/cpu/cpu_backend.h"
#include "backends/gpu/plan/planner.h"
#include "backends/gpu/vulkan/choice.h"
#include "backends/gpu/vulkan/host/gpu.h"
#include "backends/gpu/vulkan/host/program.h"
#include "os/gpu_nodes.h"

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
    // This sees the model before the self-check does, whose graphs have no cache.
    use_cache_of(graph);
    const std::vector<size_t> blocks = program_blocks(graph, function, limits, *gpu_);
    return MemoryEstimate{std::accumulate(blocks.begin(), blocks.end(), kRuntimeBytes),
                          gpu_->allocator().available()};
  }

  std::unique_ptr<Program> load(Graph graph, const FunctionOptions& function,
                                const Limits& limits) const override {
    Planner::require_known_ops(graph, kBackendName);
    use_cache_of(graph);
    return make_program(std::move(graph), function, limits, gpu_);
  }

 private:
  void use_cache_of(const Graph& graph) const {
    if (!graph.loader) return;
    attempt("reading cached pipelines", [&] { gpu_->pipelines().keep_in(*graph.loader); });
  }

  std::shared_ptr<Gpu> gpu_;
};

std::string detail_of(const Card& card) {
  constexpr const char* kKinds[] = {"discrete", "integrated", "software"};
  const Device& device = card.device;
  return concat(device.name, ", ", kKinds[static_cast<int>(device.kind)],
                device.matrix_sizes.empty() ? "" : ", cooperative matrices", ", driver ",
                card.properties12.driverInfo.data());
}

Devices list(bool discrete) {
  Devices devices;
  for (const Card& card : find_cards().found) {
    if ((card.device.kind == Device::Kind::discrete) != discrete) continue;
    if (card.problem.empty()) {
      devices.usable.push_back({kBackendName, std::to_string(card.index), detail_of(card)});
    } else {
      devices.problem = concat(card.device.name, ' ', card.problem);
    }
  }
  if (!devices.usable.empty()) devices.problem.clear();
  return devices;
}

// On the first device that starts, and that `schedule` wants.
std::unique_ptr<Backend> make_backend(const ScheduleOptions& schedule) {
  // Opening the loader loads every driver, which would slow each start on the CPU.
  if (schedule.backend != kBackendName && !has_gpu_node())
    throw NoUsableDevice("this machine has no GPU with a driver", false);
  auto [cards, problem] = find_cards();
  std::ranges::stable_sort(cards, {}, [](const Card& card) { return card.device.kind; });
  bool is_present = false;
  std::vector<int> others;
  for (const Card& card : cards) {
    const Claim claim = claim_of(card.device, schedule);
    if (!schedule.device.empty() && schedule.device != std::to_string(card.index)) {
      if (card.problem.empty() && claim != Claim::none) others.push_back(card.index);
    } else if (claim != Claim::none) {
      try {
        if (!card.problem.empty()) fail(card.device.name, ' ', card.problem);
        auto backend = std::make_unique<VulkanBackend>(card);
        if (claim == Claim::outright ||
            trial_seconds(*backend) < trial_seconds(*make_cpu_backend("auto", schedule.threads)))
          return backend;
      } catch (const Error& error) {
        problem = error.what();
        is_present = is_present || claim == Claim::outright;
      }
    }
  }
  if (!others.empty() && !is_present) {
    fail("there is no usable ", kBackendName, " device ", quote(schedule.device),
         " (usable: ", join(others), ")");
  }
  throw NoUsableDevice(problem.empty() ? "no device is faster than the CPU" : problem, is_present);
}

}  // namespace

Provider provider() {
  return {kBackendName, Provider::Priority::gpu, [] { return list(true); }, make_backend};
}

Devices lesser_devices() { return list(false); }

}  // namespace isobit::gpu::vulkan
