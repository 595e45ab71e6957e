#pragma once

#include <set>

#include "backends/gpu/vulkan/device.h"
#include "backends/gpu/vulkan/host/api.h"

namespace isobit::gpu::vulkan {

// Debian 12's headers predate this extension.
inline constexpr const char* kMatrixExtension = "VK_KHR_cooperative_matrix";

// A device as its driver describes it, before it is started.
struct Card {
  int index;
  vk::PhysicalDevice handle;
  Device device;
  vk::PhysicalDeviceProperties properties;
  vk::PhysicalDeviceVulkan11Properties properties11;
  vk::PhysicalDeviceVulkan12Properties properties12;
  vk::PhysicalDeviceMemoryProperties memory;
  std::set<std::string> extensions;
  vk::DeviceSize largest_buffer;
  double most_work;  // in a submission
  bool chooses_subgroup_size;
  uint32_t queue_family;
  std::string problem;  // why it cannot be used
};

struct Cards {
  std::vector<Card> found;
  std::string problem;  // why none were
};

// Opens the loader on its first call.
Cards find_cards();

// With all the features that shaders may use, and one queue.
vk::UniqueDevice start(const Card& card);

}  // namespace isobit::gpu::vulkan
