#pragma once

#include "backends/gpu/vulkan/recorder.h"

namespace isobit::gpu::vulkan {

// All of a dispatch's workgroups, or a box of them.
struct DispatchPart {
  size_t entry;
  std::array<int, 3> first;
  std::array<int, 3> count;
  double work;
};

using Submission = std::vector<DispatchPart>;

// A desktop resets a GPU that spends two seconds on one submission. This is what the slowest device
// of a kind does in a fraction of that.
double most_submitted_work(Device::Kind kind);

// Keeps the order. Only a lone workgroup may be more than `most_work`.
std::vector<Submission> cut_into_submissions(std::span<const Recorder::Entry> entries,
                                             double most_work);

}  // namespace isobit::gpu::vulkan
