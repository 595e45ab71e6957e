#pragma once

// CUDA's intrinsics on HIP. A warp is always kWarp lanes, so a wave of 64 holds two, and the lanes
// of a wave run in step, so masks have no use.

#include <hip/hip_runtime.h>

#include "backends/gpu/plan/layouts.h"

#undef __grid_constant__
#define __grid_constant__

// The second bound counts NVIDIA's resident blocks, and HIP would take it for waves.
#ifdef __HIP__
#undef __launch_bounds__
#define __launch_bounds__(threads, ...) __attribute__((amdgpu_flat_work_group_size(1, threads)))
#endif

// In older HIP headers, these and atomicInc call functions that newer compilers lack.
#define ISOBIT_FENCED(barrier, scope)                        \
  (__builtin_amdgcn_fence(__ATOMIC_RELEASE, scope), barrier, \
   __builtin_amdgcn_fence(__ATOMIC_ACQUIRE, scope))
#define __syncwarp() ISOBIT_FENCED(__builtin_amdgcn_wave_barrier(), "wavefront")
#define __syncthreads() ISOBIT_FENCED(__builtin_amdgcn_s_barrier(), "workgroup")
#define __threadfence() __builtin_amdgcn_fence(__ATOMIC_SEQ_CST, "agent")

namespace isobit::gpu {

template <class Value>
__device__ Value __shfl_sync(unsigned /*lanes*/, Value x, int from, int width = kWarp) {
  return __shfl(x, from, width);
}

template <class Value>
__device__ Value __shfl_xor_sync(unsigned /*lanes*/, Value x, int bits) {
  return __shfl_xor(x, bits, kWarp);
}

__device__ inline unsigned __ballot_sync(unsigned /*lanes*/, bool vote) {
  return static_cast<unsigned>(__ballot(vote) >> threadIdx.x % warpSize / kWarp * kWarp);
}

__device__ inline unsigned atomicInc(unsigned* count, unsigned last) {
  return __builtin_amdgcn_atomic_inc32(count, last, __ATOMIC_RELAXED, "agent");
}

template <class Value>
__device__ Value __ldcs(const Value* from) {
  return *from;
}

// What other blocks wrote is read only after a __threadfence, which here empties the L1 cache.
template <class Value>
__device__ Value __ldcg(const Value* from) {
  return *from;
}

// HIP's own indexes an array. The instruction takes a byte for each selector, not a nibble.
__device__ inline unsigned __byte_perm(unsigned low, unsigned high, unsigned selectors) {
  const unsigned apart = (selectors & 0xff) | (selectors & 0xff00) << 8;
  return __builtin_amdgcn_perm(high, low, (apart | apart << 4) & 0x07070707);
}

__device__ inline int __dp4a(int a, int b, int sum) {
#if defined(__GFX11__) || defined(__GFX12__)
  return __builtin_amdgcn_sudot4(true, a, true, b, sum, false);
#else
  return __builtin_amdgcn_sdot4(a, b, sum, false);
#endif
}

using __half = _Float16;

struct __half2 {
  __half x, y;
};

__device__ inline __half __ushort_as_half(uint16_t bits) {
  return __builtin_bit_cast(__half, bits);
}
__device__ inline float __half2float(__half half) { return half; }

__device__ inline float2 __half22float2(const __half2& halves) { return {halves.x, halves.y}; }

}  // namespace isobit::gpu
