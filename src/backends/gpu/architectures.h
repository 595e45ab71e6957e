#pragma once

#include <algorithm>
#include <vector>

namespace isobit::gpu {

// The virtual architectures of a CUDA build, ascending: 90 for compute_90.
std::vector<int> compiled_capabilities();

enum class KernelSet { none, portable, tensor_core };

// The driver loads the newest code that the card can run.
inline KernelSet kernel_set_for(int capability, const std::vector<int>& compiled) {
  const auto too_new = std::upper_bound(compiled.begin(), compiled.end(), capability);
  if (too_new == compiled.begin()) return KernelSet::none;
  return too_new[-1] < 80 ? KernelSet::portable : KernelSet::tensor_core;
}

}  // namespace isobit::gpu
