// Makes a large card as small as a desktop one, where the program calls the CUDA runtime.

#include <cuda_runtime_api.h>

#include <mutex>

namespace {

constexpr size_t kFreeBytes = 8'000'000'000;
// Of the 228 KiB of an H100's multiprocessor. The driver rounds it up to 100 KiB.
constexpr int kSharedPercent = 43;

}  // namespace

extern "C" {

cudaError_t __real_cudaSetDevice(int device);
cudaError_t __real_cudaFuncGetAttributes(cudaFuncAttributes* attributes, const void* kernel);

cudaError_t __wrap_cudaSetDevice(int device) {
  cudaError_t status = __real_cudaSetDevice(device);
  static std::once_flag once;
  std::call_once(once, [&] {
    size_t free = 0;
    size_t total = 0;
    void* never_freed = nullptr;
    if (status == cudaSuccess) status = cudaMemGetInfo(&free, &total);
    if (free > kFreeBytes) status = cudaMalloc(&never_freed, free - kFreeBytes);
  });
  return status;
}

// Called before each launch.
cudaError_t __wrap_cudaFuncGetAttributes(cudaFuncAttributes* attributes, const void* kernel) {
  const cudaError_t status =
      cudaFuncSetAttribute(kernel, cudaFuncAttributePreferredSharedMemoryCarveout, kSharedPercent);
  return status != cudaSuccess ? status : __real_cudaFuncGetAttributes(attributes, kernel);
}

}  // extern "C"
