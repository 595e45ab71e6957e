#pragma once

// The GPU's runtime under CUDA's names, whether it is CUDA's or HIP's.

#ifndef ISOBIT_WITH_HIP

#include <cuda_runtime_api.h>

namespace isobit::gpu {

inline constexpr bool kIsHip = false;

}  // namespace isobit::gpu

#else

#include <hip/hip_runtime_api.h>

#define cudaDeviceProp hipDeviceProp_t
#define cudaDriverGetVersion hipDriverGetVersion
#define cudaErrorNotReady hipErrorNotReady
#define cudaError_t hipError_t
#define cudaEventCreateWithFlags hipEventCreateWithFlags
#define cudaEventDestroy hipEventDestroy
#define cudaEventDisableTiming hipEventDisableTiming
#define cudaEventRecord hipEventRecord
#define cudaEvent_t hipEvent_t
#define cudaFree hipFree
#define cudaFreeHost hipHostFree
#define cudaGetDeviceCount hipGetDeviceCount
#define cudaGetDeviceProperties hipGetDeviceProperties
#define cudaGetErrorString hipGetErrorString
#define cudaGraphDestroy hipGraphDestroy
#define cudaGraphExecDestroy hipGraphExecDestroy
#define cudaGraphExec_t hipGraphExec_t
#define cudaGraphInstantiate hipGraphInstantiateWithFlags
#define cudaGraphLaunch hipGraphLaunch
#define cudaGraph_t hipGraph_t
#define cudaMalloc hipMalloc
#define cudaMallocHost(memory, bytes) hipHostMalloc(memory, bytes, hipHostMallocDefault)
#define cudaMemGetInfo hipMemGetInfo
#define cudaMemcpyAsync hipMemcpyAsync
#define cudaMemcpyDefault hipMemcpyDefault
#define cudaMemcpyHostToDevice hipMemcpyHostToDevice
#define cudaMemsetAsync hipMemsetAsync
#define cudaSetDevice hipSetDevice
#define cudaStreamBeginCapture hipStreamBeginCapture
#define cudaStreamCaptureModeThreadLocal hipStreamCaptureModeThreadLocal
#define cudaStreamCreateWithPriority hipStreamCreateWithPriority
#define cudaStreamDestroy hipStreamDestroy
#define cudaStreamEndCapture hipStreamEndCapture
#define cudaStreamNonBlocking hipStreamNonBlocking
#define cudaStreamQuery hipStreamQuery
#define cudaStreamSynchronize hipStreamSynchronize
#define cudaStreamWaitEvent hipStreamWaitEvent
#define cudaStream_t hipStream_t
#define cudaSuccess hipSuccess

namespace isobit::gpu {

inline constexpr bool kIsHip = true;

// Aggregates, as CUDA's are. HIP's own would copy a lone initializer into every part.
template <class Part>
struct alignas(2 * sizeof(Part)) Vector2 {
  Part x, y;
};

template <class Part>
struct alignas(4 * sizeof(Part)) Vector4 {
  Part x, y, z, w;
};

using uint2 = Vector2<unsigned>;
using float2 = Vector2<float>;
using ulonglong2 = Vector2<unsigned long long>;
using int4 = Vector4<int>;
using uint4 = Vector4<unsigned>;
using float4 = Vector4<float>;

}  // namespace isobit::gpu

#endif
