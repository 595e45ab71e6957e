#pragma once

// Clusters: blocks that run together and can reach each other's shared memory, from sm_90 on.

#include "backends/gpu/cuda/kernels/common.cuh"

namespace isobit::gpu {

inline bool has_clusters(const Queue& queue) { return queue.kernels == KernelSet::roomy; }

// Every thread of the cluster calls these two in turn.
ISOBIT_DEVICE void arrive_in_cluster() {
#if __CUDA_ARCH__ >= 900
  asm volatile("barrier.cluster.arrive;" ::: "memory");
#endif
}

ISOBIT_DEVICE void await_cluster() {
#if __CUDA_ARCH__ >= 900
  asm volatile("barrier.cluster.wait;" ::: "memory");
#endif
}

// The same item of shared memory in another block, which must have started.
template <class Item>
ISOBIT_DEVICE Item* in_cluster_block(Item* own, [[maybe_unused]] int rank) {
#if __CUDA_ARCH__ >= 900
  asm("mapa.u64 %0, %0, %1;" : "+l"(own) : "r"(rank));
#endif
  return own;
}

}  // namespace isobit::gpu
