#pragma once

// Weights are fetched into L2 while memory would otherwise idle, from sm_90 on.

#include "backends/gpu/cuda/kernels/common.cuh"

namespace isobit::gpu {

// One lane of the warp asks L2 for whole vectors.
ISOBIT_DEVICE void prefetch_stretch([[maybe_unused]] const void* start,
                                    [[maybe_unused]] int bytes) {
#if __CUDA_ARCH__ >= 900
  if (lane_index() == 0)
    asm volatile("cp.async.bulk.prefetch.L2.global [%0], %1;" ::"l"(start), "r"(bytes));
#endif
}

// Each of the grid's warps asks L2 for its share of the start of the next matmul's weights.
ISOBIT_DEVICE void prefetch_share(const Stretch& upcoming) {
  constexpr int kPiece = 3 << 10;
  const int at = (blockIdx.x * kMaxSlices + warp_index()) * kPiece;
  if (at < upcoming.bytes) prefetch_stretch(upcoming.start + at, min(kPiece, upcoming.bytes - at));
}

// The block's second warp asks for its share of the weights, until the first has seen the inputs.
// It asks no faster than memory answers, or the loads of the running kernels would wait behind it.
// `has_inputs` is room in shared memory.
ISOBIT_DEVICE void prefetch_until_inputs(const Stretch& upcoming, int block, int blocks,
                                         int& has_inputs) {
  constexpr int kPiece = 4 << 10;
  constexpr unsigned kPieceCycles = 400;
  if (threadIdx.x == 0) has_inputs = 0;
  __syncthreads();
  if (warp_index() == 0) {
    wait_for_inputs();
    if (threadIdx.x == 0) atomicExch(&has_inputs, 1);
  }
  if (warp_index() != 1) return;
  await_own_copies<0>();
  const int bytes = upcoming.bytes;
  for (int at = block * kPiece; at < bytes; at += blocks * kPiece) {
    const unsigned start = clock();
    prefetch_stretch(upcoming.start + at, min(kPiece, bytes - at));
    do {
      if (__any_sync(kAllLanes, atomicOr(&has_inputs, 0))) return;
    } while (static_cast<unsigned>(clock()) - start < kPieceCycles);
  }
}

}  // namespace isobit::gpu
