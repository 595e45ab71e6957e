#pragma once

#include <map>
#include <mutex>

#include "backends/gpu/plan/program_memory.h"
#include "backends/gpu/vulkan/host/cards.h"

namespace isobit::gpu::vulkan {

// Whether only the device uses some memory, or the host too.
enum class Reach { device, host };

class Allocator;

// One allocation.
class Block {
 public:
  uint8_t* start() const { return start_.get(); }

 private:
  friend class Allocator;
  struct Free {
    void operator()(uint8_t* start) const;
    Allocator* allocator;
  };
  Block(uint8_t* start, Allocator* allocator) : start_(start, {allocator}) {}

  std::unique_ptr<uint8_t, Free> start_;
};

// Gives out a device's memory by address, and tells where an address lies. Any thread may use it.
class Allocator {
 public:
  struct Place {
    vk::Buffer buffer;
    vk::DeviceSize offset;
    std::byte* mapped;  // null unless the host reaches it
  };

  Allocator(const Card& card, vk::Device device) : card_(card), device_(device) {}

  Block allocate(size_t bytes, Reach reach);
  Place find(const void* address) const;
  // What is left for Reach::device.
  uint64_t available() const;
  size_t largest_block() const;

 private:
  friend class Block;
  struct Allocation {
    vk::UniqueDeviceMemory memory;
    vk::UniqueBuffer buffer;
    std::byte* mapped;
    size_t bytes;
    uint32_t heap;
  };

  std::vector<uint32_t> types_for(Reach reach, uint32_t allowed) const;

  const Card& card_;
  vk::Device device_;
  std::map<uintptr_t, Allocation> allocations_;
  mutable std::mutex mutex_;
};

// The blocks that DeviceMemory would take for the same requests in the same order.
struct CountedMemory final : Memory {
  explicit CountedMemory(const Allocator& allocator) : largest(allocator.largest_block()) {}

  void* device_bytes(size_t bytes) override;
  void* host_bytes(size_t /*bytes*/) override { return nullptr; }
  size_t largest_buffer() const override { return largest; }

  size_t largest;
  std::vector<size_t> blocks;
};

// Devices allow few allocations, so neighbouring buffers share one.
class DeviceMemory final : public ProgramMemory {
 public:
  DeviceMemory(std::shared_ptr<Allocator> allocator, std::vector<size_t> blocks)
      : allocator_(std::move(allocator)), sizes_(std::move(blocks)) {}

  void* device_bytes(size_t bytes) override;
  void* host_bytes(size_t bytes) override;
  size_t largest_buffer() const override { return allocator_->largest_block(); }

 private:
  void* mapping_of(void* address) const override;

  std::shared_ptr<Allocator> allocator_;
  std::vector<size_t> sizes_;
  std::vector<Block> on_device_;
  size_t used_ = 0;  // of the last
  std::vector<Block> on_host_;
};

}  // namespace isobit::gpu::vulkan
