#pragma once

#include <cstdint>
#include <span>
#include <vector>

namespace isobit::gpu::vulkan {

// What a device can be made to do with floats of one width.
struct FloatModes {
  uint32_t bits;
  bool keeps_subnormals;
  bool keeps_signed_zeros;  // and infinities and NaNs
  bool rounds_to_even;
};

// One of our shaders, asking for those modes. They cannot be in its source, since a module that
// asks for a mode that the device lacks is invalid.
std::vector<uint32_t> with_float_modes(std::span<const uint32_t> shader,
                                       std::span<const FloatModes> modes);

}  // namespace isobit::gpu::vulkan
