#pragma once

#include <type_traits>

#include "backends/gpu/cuda/check.h"
#include "backends/gpu/cuda/kernels.h"
#include "backends/gpu/cuda/shared_bytes.h"

#ifdef ISOBIT_WITH_HIP
#include "backends/gpu/cuda/kernels/hip_intrinsics.cuh"
#endif

// nvcc picks a set for each architecture, so host code must ask Queue::kernels instead.
#if defined(ISOBIT_WITH_HIP) || (defined(__CUDA_ARCH__) && __CUDA_ARCH__ < 800)
#define ISOBIT_PORTABLE_KERNELS 1
#else
#define ISOBIT_PORTABLE_KERNELS 0
#endif

#define ISOBIT_DEVICE __device__ __forceinline__

namespace isobit::gpu {

inline constexpr bool kPortable = ISOBIT_PORTABLE_KERNELS;
#ifdef __CUDA_ARCH__
inline constexpr KernelSet kKernelSet = kernel_set_of(__CUDA_ARCH__ / 10);
#else
inline constexpr KernelSet kKernelSet = KernelSet::portable;
#endif
static_assert(!kPortable || kKernelSet == KernelSet::portable);
inline constexpr unsigned kAllLanes = 0xffffffff;

struct ActivationStep {
  uint4 codes[kStepGroups / 2][kWarp];
  float4 scales[kStepGroups / 2][4];  // two groups of two columns
  float4 scaled_sums[kStepGroups / 2][4];
};
static_assert(sizeof(ActivationStep) == kActivationStepBytes);

// Two scales and two offsets in each.
ISOBIT_DEVICE const uint2* block_scales_of(const DeviceMatrix& matrix) {
  return reinterpret_cast<const uint2*>(matrix.block_scales);
}

// Returns visit(integral_constant<KernelSet, the queue's>{}).
template <class Visit>
auto visit_kernel_set(const Queue& queue, const Visit& visit) {
  if (queue.kernels == KernelSet::roomy)
    return visit(std::integral_constant<KernelSet, KernelSet::roomy>{});
  if (queue.kernels == KernelSet::compact)
    return visit(std::integral_constant<KernelSet, KernelSet::compact>{});
  return visit(std::integral_constant<KernelSet, KernelSet::portable>{});
}

template <class... Parameters, class... Arguments>
void launch(const Queue& queue, void (*kernel)(Parameters...), dim3 grid, int threads,
            SharedBytes shared, const Arguments&... arguments) {
#ifdef ISOBIT_WITH_HIP
  static_cast<void>(hipGetLastError());  // drops any that was already reported
  hipLaunchKernelGGL(kernel, grid, dim3(threads), shared.used(), queue.stream, arguments...);
  check(hipGetLastError(), "launching a kernel");
#else
  cudaFuncAttributes compiled{};
  check(cudaFuncGetAttributes(&compiled, kernel), "loading a kernel");
  // So that a large card finds what would fail on a small one, such as an undeclared static array.
  if (compiled.sharedSizeBytes + shared.most() > shared.limit(queue.kernels))
    check(cudaErrorLaunchOutOfResources, "holding a kernel to a small card's shared memory");
  // The most, since the setting is the process's, and another thread may be about to launch.
  if (shared.most() > 0) {
    check(cudaFuncSetAttribute(kernel, cudaFuncAttributeMaxDynamicSharedMemorySize,
                               static_cast<int>(shared.most())),
          "reserving shared memory");
  }
  // Code compiled for an older card does not wait for its inputs, whatever card it runs on.
  const bool overlaps = queue.overlaps && compiled.ptxVersion >= 90;
  cudaLaunchAttribute attributes[2]{};
  cudaLaunchConfig_t config = {grid, dim3(threads), shared.used(), queue.stream, attributes, 0};
  if (overlaps) {
    attributes[config.numAttrs].id = cudaLaunchAttributeProgrammaticStreamSerialization;
    attributes[config.numAttrs++].val.programmaticStreamSerializationAllowed = 1;
  }
  if (queue.cluster > 1) {
    attributes[config.numAttrs].id = cudaLaunchAttributeClusterDimension;
    attributes[config.numAttrs++].val.clusterDim = {static_cast<unsigned>(queue.cluster), 1, 1};
  }
  check(cudaLaunchKernelEx(&config, kernel, arguments...), "launching a kernel");
#endif
}

// Every kernel lets the next one start at once. That one may read weights and the step's data, but
// must call wait_for_inputs before it touches anything that kernels write. Its first block must
// always call it, or the kernel after it could overtake both. many_columns_kernel is an exception.
ISOBIT_DEVICE void let_next_kernel_start() {
#if __CUDA_ARCH__ >= 900
  asm volatile("griddepcontrol.launch_dependents;");
#endif
}

ISOBIT_DEVICE void wait_for_inputs() {
#if __CUDA_ARCH__ >= 900
  asm volatile("griddepcontrol.wait;" ::: "memory");
#endif
}

ISOBIT_DEVICE int lane_index() { return threadIdx.x % kWarp; }
ISOBIT_DEVICE int warp_index() { return threadIdx.x / kWarp; }

ISOBIT_DEVICE const RowBlock* runs_of(const Rows& rows) {
  return reinterpret_cast<const RowBlock*>(rows.words + rows.header->runs_at);
}

ISOBIT_DEVICE int index_for(const RowInfo& info, op::Embed::By by) {
  return by == op::Embed::By::token      ? info.token
         : by == op::Embed::By::position ? info.position
                                         : info.segment;
}

ISOBIT_DEVICE int expert_of(const ExpertRouting& routing, int pair) {
  return static_cast<int>(routing.routes[pair + pair / routing.chosen * routing.chosen]);
}

// Writes one element of a matmul's result. With experts, `token` is a pair.
ISOBIT_DEVICE void store_product(const MatMulArgs::Part& target, int token, int row, float total,
                                 int expert = 0) {
  const size_t rows = target.matrix.rows;
  target.out[token * rows + row] =
      target.bias == nullptr ? total : total + target.bias[expert * rows + row];
}

ISOBIT_DEVICE void prefetch_line([[maybe_unused]] const void* address) {
#if !ISOBIT_PORTABLE_KERNELS
  asm volatile("prefetch.global.L2 [%0];" ::"l"(address));
#endif
}

// Thread `index` of `threads` fetches its share into L2.
ISOBIT_DEVICE void prefetch(const void* start, int bytes, int index, int threads) {
  constexpr int kLine = 128;
  for (int at = index * kLine; at < bytes; at += threads * kLine) {
    prefetch_line(static_cast<const char*>(start) + at);
  }
}

// Starts copying 16 bytes to shared memory.
ISOBIT_DEVICE void copy_vector_async(void* to, const void* from) {
#if ISOBIT_PORTABLE_KERNELS
  *static_cast<uint4*>(to) = *static_cast<const uint4*>(from);
#else
  asm volatile("cp.async.cg.shared.global [%0], [%1], 16;" ::"r"(
                   static_cast<unsigned>(__cvta_generic_to_shared(to))),
               "l"(from)
               : "memory");
#endif
}

// Thread `index` of kThreads starts copying its share.
template <int kBytes, int kThreads>
ISOBIT_DEVICE void copy_async(void* to, const void* from, int index) {
  constexpr int kVectors = kBytes / sizeof(uint4);
#pragma unroll
  for (int at = 0; at < kVectors; at += kThreads) {
    if (at + kThreads > kVectors && at + index >= kVectors) break;
    copy_vector_async(static_cast<uint4*>(to) + index + at,
                      static_cast<const uint4*>(from) + index + at);
  }
}

ISOBIT_DEVICE void commit_copies() {
#if !ISOBIT_PORTABLE_KERNELS
  asm volatile("cp.async.commit_group;" ::: "memory");
#endif
}

// Returns once all but the latest kPending commits have landed, for the whole warp.
template <int kPending>
ISOBIT_DEVICE void await_own_copies() {
#if !ISOBIT_PORTABLE_KERNELS
  asm volatile("cp.async.wait_group %0;" ::"n"(kPending) : "memory");
#endif
  __syncwarp();
}

// The same for the whole block.
template <int kPending>
ISOBIT_DEVICE void await_copies() {
  await_own_copies<kPending>();
  __syncthreads();
}

// Four signed bytes times four, plus a sum, which may wrap.
ISOBIT_DEVICE int dot_bytes(unsigned a, unsigned b, int sum) {
  return __dp4a(static_cast<int>(a), static_cast<int>(b), sum);
}

// What lane 4 * g + `t` holds, for a lane of the same g.
ISOBIT_DEVICE uint4 from_part(uint4 own, int t) {
  const auto word = [&](unsigned x) { return __shfl_sync(kAllLanes, x, t, 4); };
  return {word(own.x), word(own.y), word(own.z), word(own.w)};
}

#ifndef ISOBIT_WITH_HIP

#define ISOBIT_MMA(types)                                                                       \
  asm("mma.sync.aligned.m16n8k32.row.col.s32." types                                            \
      ".s32 {%0,%1,%2,%3}, {%4,%5,%6,%7}, {%8,%9}, {%10,%11,%12,%13};"                          \
      : "=r"(d.x), "=r"(d.y), "=r"(d.z), "=r"(d.w)                                              \
      : "r"(a.x), "r"(a.y), "r"(a.z), "r"(a.w), "r"(b0), "r"(b1), "r"(c.x), "r"(c.y), "r"(c.z), \
        "r"(c.w))

// 16 x 32 bytes times 32 x 8, plus c. A lane gets rows g and g + 8 of columns 2t and 2t + 1.
template <bool kSignedA, bool kSignedB>
ISOBIT_DEVICE int4 mma(uint4 a, unsigned b0, unsigned b1, int4 c) {
  int4 d;
  if constexpr (kSignedA && kSignedB) ISOBIT_MMA("s8.s8");
  if constexpr (kSignedA && !kSignedB) ISOBIT_MMA("s8.u8");
  if constexpr (!kSignedA && kSignedB) ISOBIT_MMA("u8.s8");
  if constexpr (!kSignedA && !kSignedB) ISOBIT_MMA("u8.u8");
  return d;
}

#undef ISOBIT_MMA

// The same over 16 signed bytes.
ISOBIT_DEVICE int4 half_mma(unsigned a0, unsigned a1, unsigned b, int start = 0) {
  int4 d;
  asm("mma.sync.aligned.m16n8k16.row.col.s32.s8.s8.s32 {%0,%1,%2,%3}, {%4,%5}, {%6}, {%7,%7,%7,%7};"
      : "=r"(d.x), "=r"(d.y), "=r"(d.z), "=r"(d.w)
      : "r"(a0), "r"(a1), "r"(b), "r"(start));
  return d;
}

#endif

template <class Vector>
ISOBIT_DEVICE auto part(const Vector& vector, int index) {
  return index == 0 ? vector.x : index == 1 ? vector.y : index == 2 ? vector.z : vector.w;
}

// Combines lanes that differ in bit kFirst, then in each further bit down or up to kLast. Every
// lane gets the result.
template <int kFirst, int kLast, class Value, class Combine>
ISOBIT_DEVICE Value across_lanes(Value x, Combine combine, unsigned lanes = kAllLanes) {
  x = combine(x, __shfl_xor_sync(lanes, x, kFirst));
  if constexpr (kFirst == kLast) {
    return x;
  } else {
    return across_lanes<(kFirst < kLast ? kFirst * 2 : kFirst / 2), kLast>(x, combine, lanes);
  }
}

struct Plus {
  template <class Value>
  ISOBIT_DEVICE Value operator()(Value a, Value b) const {
    return a + b;
  }
};

struct Larger {
  template <class Value>
  ISOBIT_DEVICE Value operator()(Value a, Value b) const {
    return max(a, b);
  }
};

ISOBIT_DEVICE unsigned largest_in_warp(unsigned x) {
#if ISOBIT_PORTABLE_KERNELS
  return across_lanes<16, 1>(x, Larger{});
#else
  return __reduce_max_sync(kAllLanes, x);
#endif
}

ISOBIT_DEVICE int sum_in_warp(int x) {
#if ISOBIT_PORTABLE_KERNELS
  return across_lanes<16, 1>(x, Plus{});
#else
  return __reduce_add_sync(kAllLanes, x);
#endif
}

// The tree of sum_of_squares, where lane l of the warp holds lanes l + 32 i.
ISOBIT_DEVICE float sum_square_lanes(const float (&lanes)[kSquareLanes / kWarp]) {
  const float sum = ((lanes[0] + lanes[4]) + (lanes[2] + lanes[6])) +
                    ((lanes[1] + lanes[5]) + (lanes[3] + lanes[7]));
  return across_lanes<16, 1>(sum, Plus{});
}

}  // namespace isobit::gpu
