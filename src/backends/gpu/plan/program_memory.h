#pragma once

#include <algorithm>
#include <span>

#include "backends/gpu/plan/buffers.h"

namespace isobit::gpu {

// Memory that a program runs in. Even what `host_bytes` gives is an address on the device.
class ProgramMemory : public Memory {
 public:
  // Where the host finds something that it shares with the device.
  template <class Item>
  Item* on_host(Item* address) const {
    return static_cast<Item*>(mapping_of(address));
  }

 private:
  virtual void* mapping_of(void* address) const { return address; }
};

// Host memory that the device can reach, for what is read of one step. Pinning is slow, so it grows
// only as far as it is used, and is kept for the next.
class PinnedRoom {
 public:
  explicit PinnedRoom(Memory& memory) : memory_(memory) {}

  // It lasts until `clear`.
  template <class Item>
  Item* take(size_t count) {
    const size_t bytes = round_up(count * sizeof(Item), alignof(std::max_align_t));
    for (; block_ < blocks_.size() && used_ + bytes > blocks_[block_].size(); ++block_) used_ = 0;
    if (block_ == blocks_.size()) {
      const size_t size = std::max(bytes, kFirstBytes << std::min(block_, kMostDoublings));
      blocks_.emplace_back(memory_.take_on_host<uint8_t>(size), size);
    }
    used_ += bytes;
    return reinterpret_cast<Item*>(blocks_[block_].data() + used_ - bytes);
  }

  void clear() { block_ = used_ = 0; }

 private:
  static constexpr size_t kFirstBytes = size_t{1} << 20;
  static constexpr size_t kMostDoublings = 5;

  Memory& memory_;
  std::vector<std::span<uint8_t>> blocks_;
  size_t block_ = 0;
  size_t used_ = 0;  // of that block
};

}  // namespace isobit::gpu
