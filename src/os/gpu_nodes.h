#pragma once

#include <filesystem>

namespace isobit {

// Whether the system has a driver running for some GPU. It asks none. `root` stands for "/".
bool has_gpu_node(const std::filesystem::path& root = "/");

}  // namespace isobit
