#pragma once

#include <atomic>
#include <map>
#include <mutex>

#include "backends/gpu/vulkan/host/memory.h"
#include "backends/gpu/vulkan/host/pipelines.h"

namespace isobit::gpu::vulkan {

// A started device, which all of a process's programs on it share. Any thread may use it.
class Gpu {
 public:
  // A device that was lost is started again.
  static std::shared_ptr<Gpu> open(const Card& card);
  explicit Gpu(Card card);

  const Card& card() const { return card_; }
  vk::Device handle() const { return *device_; }
  Allocator& allocator() { return allocator_; }
  Pipelines& pipelines() { return pipelines_; }

  // Finds how the device computes, on the first call. It must precede any program.
  void probe();
  Recorder recorder();
  // See RunOnce.
  void run_once(std::span<std::byte> data, const std::function<void(Recorder&, Address)>& record);
  void submit(std::span<const vk::CommandBuffer> commands, vk::Fence fence);
  // Never throws.
  void drain();

 private:
  Address place_table(Recorder::Bytes bytes);

  Card card_;
  vk::UniqueDevice device_;
  vk::Queue queue_;
  std::mutex queue_mutex_;
  std::atomic<bool> is_lost_ = false;
  std::mutex probe_mutex_;
  Allocator allocator_;
  Pipelines pipelines_;
  std::map<std::vector<std::byte>, Block> tables_;
  std::mutex tables_mutex_;
};

}  // namespace isobit::gpu::vulkan
