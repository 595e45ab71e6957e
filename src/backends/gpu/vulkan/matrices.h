#pragma once

#include <optional>

#include "backends/gpu/vulkan/device.h"

namespace isobit::gpu::vulkan {

// The largest of the device's sizes that divides `most`, for matrices.glsl.
inline std::optional<MatrixSize> matrix_size(const Device& device, MatrixSize most = {16, 16, 32}) {
  const auto volume = [](MatrixSize size) { return size.m * size.n * size.k; };
  std::optional<MatrixSize> best;
  for (const MatrixSize size : device.matrix_sizes) {
    const bool divides = most.m % size.m == 0 && most.n % size.n == 0 && most.k % size.k == 0;
    if (divides && (!best || volume(size) > volume(*best))) best = size;
  }
  return best;
}

}  // namespace isobit::gpu::vulkan
