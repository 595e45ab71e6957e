#pragma once

#include "backends/gpu/cuda/kernels/common.cuh"

namespace isobit::gpu {

// The tree of sum_in_lanes, where each thread holds one lane.
ISOBIT_DEVICE float sum_across_block(float own, float (&shared)[kSquareLanes]) {
  shared[threadIdx.x] = own;
  __syncthreads();
  float lanes[kSquareLanes / kWarp];
#pragma unroll
  for (int i = 0; i < kSquareLanes / kWarp; ++i) lanes[i] = shared[i * kWarp + lane_index()];
  return sum_square_lanes(lanes);
}

}  // namespace isobit::gpu
