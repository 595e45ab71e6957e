#pragma once

#include <cstdint>
#include <span>
#include <string_view>

namespace isobit::gpu::vulkan {

struct Shader {
  std::string_view name;
  std::span<const uint32_t> words;  // SPIR-V
};

// All that this build has. CMake writes both functions.
std::span<const Shader> shaders();
// Whether those named *_matrices are among them.
bool has_matrix_shaders();

}  // namespace isobit::gpu::vulkan
