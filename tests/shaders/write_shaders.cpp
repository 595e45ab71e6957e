// write_shaders FOLDER: writes every embedded shader as a driver gets it, for test_shaders.py.

#include <filesystem>
#include <fstream>
#include <string>

#include "backends/gpu/vulkan/float_modes.h"
#include "backends/gpu/vulkan/shaders.h"

int main(int argc, char** argv) {
  using namespace isobit::gpu::vulkan;
  if (argc != 2) return 2;
  constexpr FloatModes kModes[] = {{32, true, true, true}};
  for (const Shader& shader : shaders()) {
    const std::vector<uint32_t> words = with_float_modes(shader.words, kModes);
    std::ofstream file(std::filesystem::path(argv[1]) / (std::string(shader.name) + ".spv"),
                       std::ios::binary);
    file.write(reinterpret_cast<const char*>(words.data()),
               static_cast<std::streamsize>(std::span(words).size_bytes()));
    if (!file.flush()) return 1;
  }
}
