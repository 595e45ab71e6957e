#pragma once

// Owners for what the GPU's runtime hands out.

#include <memory>
#include <vector>

#include "backends/gpu/cuda/check.h"
#include "backends/gpu/plan/program_memory.h"

namespace isobit::gpu {

// Releasing may fail after a device error, and then nothing more can be done.
template <auto kRelease>
struct Release {
  template <class Handle>
  void operator()(Handle handle) const {
    static_cast<void>(kRelease(handle));
  }
};

using Stream = std::unique_ptr<std::remove_pointer_t<cudaStream_t>, Release<cudaStreamDestroy>>;
using Event = std::unique_ptr<std::remove_pointer_t<cudaEvent_t>, Release<cudaEventDestroy>>;
using CapturedGraph =
    std::unique_ptr<std::remove_pointer_t<cudaGraph_t>, Release<cudaGraphDestroy>>;
using ExecutableGraph =
    std::unique_ptr<std::remove_pointer_t<cudaGraphExec_t>, Release<cudaGraphExecDestroy>>;

// On the selected device. The blocks of an urgent stream's kernels start before the others'.
inline Stream make_stream(bool urgent = false) {
  cudaStream_t stream = nullptr;
  check(cudaStreamCreateWithPriority(&stream, cudaStreamNonBlocking, urgent ? -1 : 0),
        "creating a stream");
  return Stream(stream);
}

inline Event make_event() {
  cudaEvent_t event = nullptr;
  check(cudaEventCreateWithFlags(&event, cudaEventDisableTiming), "creating an event");
  return Event(event);
}

// Allocations that are freed together.
class DeviceMemory final : public ProgramMemory {
 public:
  void* device_bytes(size_t bytes) override {
    void* memory = nullptr;
    if (bytes > 0) check(cudaMalloc(&memory, bytes), "allocating device memory");
    return on_device_.emplace_back(memory).get();
  }

  void* host_bytes(size_t bytes) override {
    void* memory = nullptr;
    if (bytes > 0) check(cudaMallocHost(&memory, bytes), "allocating pinned host memory");
    return on_host_.emplace_back(memory).get();
  }

 private:
  std::vector<std::unique_ptr<void, Release<cudaFree>>> on_device_;
  std::vector<std::unique_ptr<void, Release<cudaFreeHost>>> on_host_;
};

// What DeviceMemory would take of the device, as the driver rounds it.
struct CountedMemory final : Memory {
  void* device_bytes(size_t bytes) override {
    constexpr size_t kPage = size_t{2} << 20;
    total += round_up<size_t>(bytes, bytes > kPage / 2 ? kPage : 512);
    return nullptr;
  }
  void* host_bytes(size_t /*bytes*/) override { return nullptr; }

  size_t total = 0;
};

}  // namespace isobit::gpu
