// What nvcc compiled the kernels for, which only a file that it compiles can tell.

#include "backends/gpu/architectures.h"

namespace isobit::gpu {

std::vector<int> compiled_capabilities() {
  std::vector<int> capabilities = {__CUDA_ARCH_LIST__};
  for (int& capability : capabilities) capability /= 10;
  return capabilities;
}

}  // namespace isobit::gpu
