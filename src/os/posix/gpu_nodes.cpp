#include "os/gpu_nodes.h"

#include <algorithm>

namespace isobit {

namespace fs = std::filesystem;

bool has_gpu_node(const fs::path& root) {
  std::error_code absent;
  // A container may have only NVIDIA's own, and WSL has only the second.
  if (fs::exists(root / "dev/nvidiactl", absent) || fs::exists(root / "dev/dxg", absent))
    return true;
  return std::ranges::any_of(
      fs::directory_iterator(root / "dev/dri", absent),
      [](const fs::path& node) { return node.filename().string().starts_with("renderD"); });
}

}  // namespace isobit
