#include "backends/gpu/vulkan/host/cards.h"

#include <algorithm>
#include <bit>
#include <cstdlib>

#include "backends/gpu/vulkan/shaders.h"
#include "backends/gpu/vulkan/submissions.h"
#include "os/shared_library.h"

VULKAN_HPP_DEFAULT_DISPATCH_LOADER_DYNAMIC_STORAGE

namespace isobit::gpu::vulkan {
namespace {

// These two are kMatrixExtension's.
struct MatrixFeatures {
  int32_t type = 1000506000;
  void* next = nullptr;
  VkBool32 matrices = VK_TRUE;
  VkBool32 robust_access = VK_FALSE;
};
struct MatrixProperties {
  static constexpr int32_t kInt8 = 3;
  static constexpr int32_t kInt32 = 5;
  static constexpr int32_t kSubgroup = 3;
  int32_t type = 1000506001;
  void* next = nullptr;
  MatrixSize size;
  std::array<int32_t, 4> components;  // of A, B, C and the result
  VkBool32 saturates;
  int32_t scope;
};

// It is never destroyed, since drivers may have been unloaded by then.
vk::Instance instance() {
  static const vk::Instance made = [] {
    const SharedLibrary loader("libvulkan.so.1");
    VULKAN_HPP_DEFAULT_DISPATCHER.init(
        reinterpret_cast<PFN_vkGetInstanceProcAddr>(loader.find("vkGetInstanceProcAddr")));
    const vk::ApplicationInfo application = {.pApplicationName = "isobit",
                                             .apiVersion = VK_API_VERSION_1_3};
    const vk::Instance created = vk::createInstance({.pApplicationInfo = &application});
    VULKAN_HPP_DEFAULT_DISPATCHER.init(created);
    return created;
  }();
  return made;
}

struct Features {
  vk::PhysicalDeviceFeatures2 core;
  vk::PhysicalDeviceVulkan11Features v11;
  vk::PhysicalDeviceVulkan12Features v12;
  vk::PhysicalDeviceVulkan13Features v13;

  vk::PhysicalDeviceFeatures2& linked() {
    core.pNext = &v11;
    v11.pNext = &v12;
    v12.pNext = &v13;
    return core;
  }

  std::vector<std::pair<const char*, vk::Bool32*>> needed() {
    return {{"shaderInt16", &core.features.shaderInt16},
            {"shaderInt64", &core.features.shaderInt64},
            {"storageBuffer16BitAccess", &v11.storageBuffer16BitAccess},
            {"storageBuffer8BitAccess", &v12.storageBuffer8BitAccess},
            {"shaderInt8", &v12.shaderInt8},
            {"scalarBlockLayout", &v12.scalarBlockLayout},
            {"shaderSubgroupExtendedTypes", &v12.shaderSubgroupExtendedTypes},
            {"bufferDeviceAddress", &v12.bufferDeviceAddress},
            {"vulkanMemoryModel", &v12.vulkanMemoryModel},
            {"vulkanMemoryModelDeviceScope", &v12.vulkanMemoryModelDeviceScope},
            {"subgroupSizeControl", &v13.subgroupSizeControl},
            {"computeFullSubgroups", &v13.computeFullSubgroups},
            {"shaderIntegerDotProduct", &v13.shaderIntegerDotProduct},
            {"maintenance4", &v13.maintenance4}};
  }
};

std::vector<MatrixSize> matrix_sizes(const Card& card) {
  const char* wanted = std::getenv("ISOBIT_VULKAN_MATRICES");
  if (!has_matrix_shaders() || !card.extensions.contains(kMatrixExtension) ||
      (wanted != nullptr && std::string_view(wanted) == "0"))
    return {};
  MatrixFeatures has;
  vk::PhysicalDeviceFeatures2 features = {.pNext = &has};
  card.handle.getFeatures2(&features);
  if (has.matrices == VK_FALSE) return {};
  const auto list = reinterpret_cast<VkResult (*)(VkPhysicalDevice, uint32_t*, MatrixProperties*)>(
      instance().getProcAddr("vkGetPhysicalDeviceCooperativeMatrixPropertiesKHR"));
  uint32_t count = 0;
  list(card.handle, &count, nullptr);
  std::vector<MatrixProperties> all(count);
  list(card.handle, &count, all.data());
  std::vector<MatrixSize> sizes;
  for (const MatrixProperties& each : all) {
    using Of = MatrixProperties;
    if (each.components == std::array{Of::kInt8, Of::kInt8, Of::kInt32, Of::kInt32} &&
        each.saturates == VK_FALSE && each.scope == Of::kSubgroup)
      sizes.push_back(each.size);
  }
  return sizes;
}

template <class Properties>
Properties properties_of(const Card& card) {
  Properties found;
  vk::PhysicalDeviceProperties2 all = {.pNext = &found};
  card.handle.getProperties2(&all);
  return found;
}

int compute_units(const Card& card) {
  if (card.extensions.contains(VK_NV_SHADER_SM_BUILTINS_EXTENSION_NAME))
    return properties_of<vk::PhysicalDeviceShaderSMBuiltinsPropertiesNV>(card).shaderSMCount;
  if (card.extensions.contains(VK_AMD_SHADER_CORE_PROPERTIES_2_EXTENSION_NAME))
    return properties_of<vk::PhysicalDeviceShaderCoreProperties2AMD>(card).activeComputeUnitCount;
  return card.device.kind == Device::Kind::discrete ? 32 : 8;
}

Device::Kind kind_of(vk::PhysicalDeviceType type) {
  if (type == vk::PhysicalDeviceType::eCpu) return Device::Kind::software;
  return type == vk::PhysicalDeviceType::eDiscreteGpu ? Device::Kind::discrete
                                                      : Device::Kind::integrated;
}

Device::Vendor vendor_of(uint32_t pci_id) {
  if (pci_id == 0x1002) return Device::Vendor::amd;
  if (pci_id == 0x8086) return Device::Vendor::intel;
  return pci_id == 0x10de ? Device::Vendor::nvidia : Device::Vendor::other;
}

void choose_subgroups(Card& card, const vk::PhysicalDeviceVulkan13Properties& v13) {
  Device& device = card.device;
  card.chooses_subgroup_size = v13.minSubgroupSize != v13.maxSubgroupSize;
  device.least_subgroup_size = v13.minSubgroupSize;
  device.most_subgroup_size = v13.maxSubgroupSize;
  // Intel's lanes have fewer registers in wider subgroups.
  device.subgroup_size = std::clamp(device.vendor == Device::Vendor::intel ? 16 : 32,
                                    device.least_subgroup_size, device.most_subgroup_size);
  device.most_invocations = card.properties.limits.maxComputeWorkGroupInvocations;
  if (card.chooses_subgroup_size) {
    device.most_invocations = std::bit_floor(
        std::min<uint64_t>(device.most_invocations,
                           uint64_t{v13.maxComputeWorkgroupSubgroups} * device.subgroup_size));
    if (!(v13.requiredSubgroupSizeStages & vk::ShaderStageFlagBits::eCompute))
      card.problem = "has no fixed subgroup size";
  }
  using Can = vk::SubgroupFeatureFlagBits;
  const auto needed = Can::eVote | Can::eArithmetic | Can::eBallot | Can::eShuffle;
  if ((card.properties11.subgroupSupportedOperations & needed) != needed)
    card.problem = "lacks subgroup operations";
}

// A family without graphics does not hold up the desktop, but NVIDIA's adds 0.1 ms to each step.
uint32_t compute_family(const Card& card) {
  const auto families = card.handle.getQueueFamilyProperties();
  const bool wants_graphics = card.device.vendor == Device::Vendor::nvidia;
  const auto rank = [&](const vk::QueueFamilyProperties& family) {
    return std::pair(bool(family.queueFlags & vk::QueueFlagBits::eCompute),
                     bool(family.queueFlags & vk::QueueFlagBits::eGraphics) == wants_graphics);
  };
  return std::ranges::max_element(families, {}, rank) - families.begin();
}

Card describe(int index, vk::PhysicalDevice handle) {
  Card card = {.index = index, .handle = handle, .properties = handle.getProperties()};
  Device& device = card.device;
  device.name = card.properties.deviceName.data();
  device.kind = kind_of(card.properties.deviceType);
  device.vendor = vendor_of(card.properties.vendorID);
  if (card.properties.apiVersion < VK_API_VERSION_1_3) {
    card.problem = "has no driver for Vulkan 1.3";
    return card;
  }
  card.properties11 = properties_of<vk::PhysicalDeviceVulkan11Properties>(card);
  card.properties12 = properties_of<vk::PhysicalDeviceVulkan12Properties>(card);
  const auto v13 = properties_of<vk::PhysicalDeviceVulkan13Properties>(card);
  card.memory = handle.getMemoryProperties();
  card.largest_buffer = v13.maxBufferSize;
  card.most_work = most_submitted_work(device.kind);
  card.queue_family = compute_family(card);
  for (const auto& extension : handle.enumerateDeviceExtensionProperties())
    card.extensions.emplace(extension.extensionName.data());
  Features features;
  handle.getFeatures2(&features.linked());
  for (const auto& [name, present] : features.needed()) {
    if (*present == VK_FALSE) card.problem = concat("lacks ", name);
  }
  choose_subgroups(card, v13);
  device.compute_units = compute_units(card);
  device.shared_bytes = card.properties.limits.maxComputeSharedMemorySize;
  if (device.most_invocations < 256 || device.shared_bytes < 32 << 10)
    card.problem = "has workgroups that are too small";
  device.has_f64 = features.core.features.shaderFloat64 != VK_FALSE;
  device.has_f16 = features.v12.shaderFloat16 != VK_FALSE;
  device.has_fast_dots = v13.integerDotProduct4x8BitPackedSignedAccelerated != VK_FALSE;
  device.keeps_subnormals = card.properties12.shaderDenormPreserveFloat32 != VK_FALSE;
  device.matrix_sizes = matrix_sizes(card);
  return card;
}

}  // namespace

Cards find_cards() {
  Cards cards;
  try {
    for (const vk::PhysicalDevice handle : instance().enumeratePhysicalDevices())
      cards.found.push_back(describe(static_cast<int>(cards.found.size()), handle));
    if (cards.found.empty()) cards.problem = "no Vulkan driver has a device";
  } catch (const vk::SystemError& error) {
    cards.problem = concat("no Vulkan driver has a device (", error.code().message(), ")");
  } catch (const Error& error) {
    cards.problem = error.what();
  }
  return cards;
}

vk::UniqueDevice start(const Card& card) {
  Features features;
  for (const auto& [name, enabled] : features.needed()) *enabled = VK_TRUE;
  features.core.features.shaderFloat64 = card.device.has_f64 ? VK_TRUE : VK_FALSE;
  features.v12.shaderFloat16 = card.device.has_f16 ? VK_TRUE : VK_FALSE;
  MatrixFeatures matrices;
  std::vector<const char*> extensions;
  if (!card.device.matrix_sizes.empty()) {
    extensions.push_back(kMatrixExtension);
    features.v13.pNext = &matrices;
  }
  const float priority = 0.5f;
  const vk::DeviceQueueCreateInfo queue = {
      .queueFamilyIndex = card.queue_family, .queueCount = 1, .pQueuePriorities = &priority};
  return card.handle.createDeviceUnique(
      {.pNext = &features.linked(),
       .queueCreateInfoCount = 1,
       .pQueueCreateInfos = &queue,
       .enabledExtensionCount = static_cast<uint32_t>(extensions.size()),
       .ppEnabledExtensionNames = extensions.data()});
}

}  // namespace isobit::gpu::vulkan
