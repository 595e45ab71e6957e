#include "backends/gpu/vulkan/recorder.h"

#include <utility>

namespace isobit::gpu::vulkan {

void Recorder::add(Dispatch what, Bytes arguments) {
  if (!what.independent) owes_barrier_ = true;
  if (what.groups.x == 0 || what.groups.y == 0 || what.groups.z == 0) return;
  what.independent = !std::exchange(owes_barrier_, false);
  if (what.subgroup_size == 0) what.subgroup_size = device_.subgroup_size;
  entries_.push_back({std::move(what), {arguments.begin(), arguments.end()}});
}

}  // namespace isobit::gpu::vulkan
