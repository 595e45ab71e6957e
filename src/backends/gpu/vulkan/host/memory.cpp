#include "backends/gpu/vulkan/host/memory.h"

#include <bit>
#include <utility>

#include "os/machine.h"

namespace isobit::gpu::vulkan {
namespace {

using Property = vk::MemoryPropertyFlagBits;

constexpr size_t kAlignment = 256;
constexpr size_t kSharedBlockBytes = size_t{512} << 20;
// A shader may fetch a little beyond the last buffer of a block.
constexpr size_t kSpareBytes = 4096;

}  // namespace

void Block::Free::operator()(uint8_t* start) const {
  const std::lock_guard lock(allocator->mutex_);
  allocator->allocations_.erase(reinterpret_cast<uintptr_t>(start));
}

// The best first. A discrete card's work never spills into the host's memory, where it would crawl.
std::vector<uint32_t> Allocator::types_for(Reach reach, uint32_t allowed) const {
  const auto flags = [&](uint32_t type) { return card_.memory.memoryTypes[type].propertyFlags; };
  const vk::MemoryPropertyFlags shared = Property::eHostVisible | Property::eHostCoherent;
  const auto ordinary = shared | Property::eHostCached | Property::eDeviceLocal;
  vk::MemoryPropertyFlags needed = shared;
  if (reach == Reach::device) needed = {};
  if (reach == Reach::device && card_.device.kind == Device::Kind::discrete)
    needed = Property::eDeviceLocal;
  std::vector<uint32_t> types;
  for (uint32_t type = 0; type < card_.memory.memoryTypeCount; ++type) {
    if ((allowed >> type & 1) != 0 && (flags(type) & needed) == needed &&
        (flags(type) | ordinary) == ordinary)
      types.push_back(type);
  }
  const Property best = reach == Reach::host ? Property::eHostCached : Property::eDeviceLocal;
  std::stable_partition(types.begin(), types.end(),
                        [&](uint32_t type) { return bool(flags(type) & best); });
  return types;
}

size_t Allocator::largest_block() const {
  const size_t most = std::min(card_.properties11.maxMemoryAllocationSize, card_.largest_buffer);
  return (most - kSpareBytes) / kAlignment * kAlignment;
}

Block Allocator::allocate(size_t bytes, Reach reach) {
  if (bytes > largest_block()) {
    fail("a buffer of ", bytes >> 20, " MiB is more than the ", largest_block() >> 20, " MiB that ",
         card_.device.name, " allows");
  }
  using Use = vk::BufferUsageFlagBits;
  Allocation made = {.bytes = bytes + kSpareBytes};
  made.buffer = device_.createBufferUnique({.size = made.bytes,
                                            .usage = Use::eTransferSrc | Use::eTransferDst |
                                                     Use::eUniformBuffer | Use::eStorageBuffer |
                                                     Use::eShaderDeviceAddress});
  const vk::MemoryRequirements needs = device_.getBufferMemoryRequirements(*made.buffer);
  const vk::MemoryAllocateFlagsInfo flags = {.flags = vk::MemoryAllocateFlagBits::eDeviceAddress};
  for (const uint32_t type : types_for(reach, needs.memoryTypeBits)) {
    try {
      made.memory = device_.allocateMemoryUnique(
          {.pNext = &flags, .allocationSize = needs.size, .memoryTypeIndex = type});
      made.heap = card_.memory.memoryTypes[type].heapIndex;
      break;
    } catch (const vk::OutOfDeviceMemoryError&) {
      continue;
    }
  }
  if (!made.memory) throw DeviceError("Vulkan failed while allocating memory: out of memory");
  device_.bindBufferMemory(*made.buffer, *made.memory, 0);
  if (reach == Reach::host)
    made.mapped = static_cast<std::byte*>(device_.mapMemory(*made.memory, 0, VK_WHOLE_SIZE));
  const uintptr_t start = device_.getBufferAddress({.buffer = *made.buffer});
  const std::lock_guard lock(mutex_);
  allocations_.emplace(start, std::move(made));
  return {std::bit_cast<uint8_t*>(start), this};
}

Allocator::Place Allocator::find(const void* address) const {
  const auto at = reinterpret_cast<uintptr_t>(address);
  const std::lock_guard lock(mutex_);
  const auto& [start, allocation] = *std::prev(allocations_.upper_bound(at));
  return {*allocation.buffer, at - start,
          allocation.mapped == nullptr ? nullptr : allocation.mapped + (at - start)};
}

uint64_t Allocator::available() const {
  vk::PhysicalDeviceMemoryBudgetPropertiesEXT budget;
  if (card_.extensions.contains(VK_EXT_MEMORY_BUDGET_EXTENSION_NAME)) {
    vk::PhysicalDeviceMemoryProperties2 all = {.pNext = &budget};
    card_.handle.getMemoryProperties2(&all);
  } else {
    const std::lock_guard lock(mutex_);
    for (uint32_t heap = 0; heap < card_.memory.memoryHeapCount; ++heap)
      budget.heapBudget[heap] = card_.memory.memoryHeaps[heap].size;
    for (const auto& [start, each] : allocations_) budget.heapUsage[each.heap] += each.bytes;
  }
  const auto left = [&](uint32_t heap) {
    return budget.heapBudget[heap] - std::min(budget.heapBudget[heap], budget.heapUsage[heap]);
  };
  const auto heap_of = [&](uint32_t type) { return card_.memory.memoryTypes[type].heapIndex; };
  const std::vector<uint32_t> types = types_for(Reach::device, ~0u);
  if (card_.device.kind == Device::Kind::discrete) return left(heap_of(types.front()));
  std::map<uint32_t, uint64_t> heaps;
  for (const uint32_t type : types) heaps[heap_of(type)] = left(heap_of(type));
  uint64_t total = 0;
  for (const auto& [heap, bytes] : heaps) total += bytes;
  return std::min(total, available_memory());
}

void* CountedMemory::device_bytes(size_t bytes) {
  if (bytes == 0) return nullptr;
  bytes = round_up(bytes, kAlignment);
  if (blocks.empty() || blocks.back() + bytes > std::min(kSharedBlockBytes, largest))
    blocks.push_back(0);
  blocks.back() += bytes;
  return nullptr;
}

void* DeviceMemory::device_bytes(size_t bytes) {
  if (bytes == 0) return nullptr;
  if (on_device_.empty() || used_ == sizes_[on_device_.size() - 1]) {
    on_device_.push_back(allocator_->allocate(sizes_.at(on_device_.size()), Reach::device));
    used_ = 0;
  }
  return on_device_.back().start() + std::exchange(used_, used_ + round_up(bytes, kAlignment));
}

void* DeviceMemory::host_bytes(size_t bytes) {
  if (bytes == 0) return nullptr;
  return on_host_.emplace_back(allocator_->allocate(bytes, Reach::host)).start();
}

void* DeviceMemory::mapping_of(void* address) const {
  return address == nullptr ? nullptr : allocator_->find(address).mapped;
}

}  // namespace isobit::gpu::vulkan
