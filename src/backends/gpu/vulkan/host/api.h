#pragma once

// Vulkan's C++ binding, which is slow to compile: only this folder includes it.

#define VK_NO_PROTOTYPES
#define VULKAN_HPP_DISPATCH_LOADER_DYNAMIC 1
#define VULKAN_HPP_ENABLE_DYNAMIC_LOADER_TOOL 0
// A program that links isobit may have a dispatcher of its own.
#define VULKAN_HPP_NAMESPACE isobit_vk
#define VULKAN_HPP_NO_SETTERS
#define VULKAN_HPP_NO_SPACESHIP_OPERATOR
#define VULKAN_HPP_NO_STRUCT_CONSTRUCTORS
namespace isobit_vk {
// Version 1.4.341 of the header says this name in one place.
namespace vk = ::isobit_vk;  // NOLINT(misc-unused-alias-decls)
}  // namespace isobit_vk
#include <vulkan/vulkan.hpp>

#include "base/fail.h"

namespace isobit::gpu::vulkan {

namespace vk = ::isobit_vk;

// Runs `work`. If a call to Vulkan fails, it throws a DeviceError that names `action`.
template <class Work>
auto attempt(const char* action, const Work& work) -> decltype(work()) {
  try {
    return work();
  } catch (const vk::SystemError& error) {
    throw DeviceError(concat("Vulkan failed while ", action, ": ", error.code().message()));
  }
}

}  // namespace isobit::gpu::vulkan
