#pragma once

#include "backends/gpu/cuda/architectures.h"

namespace isobit::gpu {

// A launch's dynamic shared memory. One that a set's smallest card lacks does not compile; and the
// compiler itself holds a kernel that has none to 48 KiB.
class SharedBytes {
 public:
  SharedBytes() = default;

  // `used` is at most kMost. kStatic is what the kernel declares beside it.
  template <KernelSet kSet, size_t kMost, size_t kStatic = 0>
  static SharedBytes within(size_t used = kMost) {
    static_assert(kMost + kStatic <= most_shared_bytes(kSet),
                  "more shared memory than the smallest card has");
    return {kMost, used};
  }

  // For a kernel that is launched on no other card. kMost leaves room for what it declares.
  template <size_t kMost>
  static SharedBytes on_sm_90(size_t used = kMost) {
    static_assert(kMost <= kSharedBytesOfSm90, "more shared memory than the card has");
    return {kMost, used, true};
  }

  size_t limit(KernelSet set) const {
    return on_sm_90_ ? kSharedBytesOfSm90 : most_shared_bytes(set);
  }
  size_t most() const { return most_; }
  size_t used() const { return used_; }

 private:
  static constexpr size_t kSharedBytesOfSm90 = 227 << 10;

  SharedBytes(size_t most, size_t used, bool only_sm_90 = false)
      : most_(most), used_(used), on_sm_90_(only_sm_90) {}

  size_t most_ = 0;
  size_t used_ = 0;
  bool on_sm_90_ = false;
};

}  // namespace isobit::gpu
