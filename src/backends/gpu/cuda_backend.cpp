#include "backends/gpu/cuda_backend.h"

#include "backends/gpu/buffers.h"
#include "base/fail.h"

namespace isobit::gpu {
namespace {

constexpr int kOldestCapability = 80;
// For the staging buffer, kernels' code and stacks, and captured graphs.
constexpr uint64_t kRuntimeBytes = uint64_t{384} << 20;

class CudaBackend final : public Backend {
 public:
  explicit CudaBackend(Card card) : card_(std::move(card)) {}

  std::string name() const override { return "cuda"; }
  std::string device() const override { return concat(card_.index, ": ", card_.name); }
  bool exact() const override { return true; }

  std::optional<MemoryEstimate> estimate(const Graph& graph, const FunctionOptions& function,
                                         const Limits& limits) const override {
    size_t free = 0;
    size_t total = 0;
    check(cudaSetDevice(card_.index), "selecting the device");
    check(cudaMemGetInfo(&free, &total), "asking for the free memory");
    const Buffers counted(graph, function, limits, card_.multiprocessors,
                          DeviceMemory::Mode::count);
    return MemoryEstimate{counted.memory.bytes() + kRuntimeBytes, free};
  }

  std::unique_ptr<Program> load(Graph graph, const FunctionOptions& function,
                                const Limits& limits) const override {
    return make_program(std::move(graph), function, limits, card_);
  }

 private:
  Card card_;
};

}  // namespace

Cards find_cards() {
  Cards cards;
  int driver_version = 0;
  cards.has_driver = cudaDriverGetVersion(&driver_version) == cudaSuccess && driver_version > 0;
  int count = 0;
  if (const cudaError_t status = cudaGetDeviceCount(&count); status != cudaSuccess) {
    cards.problem = cards.has_driver ? cudaGetErrorString(status) : "no NVIDIA driver is installed";
    return cards;
  }
  for (int index = 0; index < count; ++index) {
    cudaDeviceProp properties{};
    check(cudaGetDeviceProperties(&properties, index), "listing the devices");
    const Card card = {index, properties.name, 10 * properties.major + properties.minor,
                       properties.multiProcessorCount, properties.totalGlobalMem};
    if (card.capability >= kOldestCapability) {
      cards.usable.push_back(card);
    } else {
      cards.problem =
          concat(card.name, " is sm_", card.capability, ", older than sm_", kOldestCapability);
    }
  }
  return cards;
}

std::unique_ptr<Backend> make_cuda_backend(const Card& card) {
  return std::make_unique<CudaBackend>(card);
}

}  // namespace isobit::gpu
