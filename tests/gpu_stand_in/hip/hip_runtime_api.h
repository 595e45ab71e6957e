#pragma once

// HIP's host side. Work is done at once, unless its stream is being captured.

#include <sys/mman.h>

#include <cstring>
#include <map>
#include <span>
#include <string>
#include <utility>
#include <vector>

#include "gpu_stand_in/stand_in.h"

enum hipError_t { hipSuccess, hipErrorInvalidConfiguration, hipErrorNotReady };
enum { hipHostMallocDefault, hipStreamNonBlocking, hipStreamCaptureModeThreadLocal };
enum { hipMemcpyDefault, hipMemcpyHostToDevice };
enum { hipEventDisableTiming };

namespace stand_in {

inline constexpr size_t kMemoryBytes = size_t{8} << 30;
inline constexpr size_t kSharedBytes = 64 << 10;

using Work = std::vector<std::function<void()>>;

struct Stream {
  hipError_t queue(std::function<void()> work) const {
    if (captured == nullptr) {
      work();
    } else {
      captured->push_back(std::move(work));
    }
    return hipSuccess;
  }

  Work* captured = nullptr;
};

inline hipError_t last_error = hipSuccess;
inline std::map<void*, std::span<char>> mappings;

}  // namespace stand_in

using hipStream_t = stand_in::Stream*;
using hipEvent_t = int*;
using hipGraph_t = stand_in::Work*;
using hipGraphExec_t = stand_in::Work*;

struct hipDeviceProp_t {
  const char* name;
  const char* gcnArchName;
  int multiProcessorCount;
  size_t totalGlobalMem;
};

inline hipError_t hipGetLastError() { return std::exchange(stand_in::last_error, hipSuccess); }
inline const char* hipGetErrorString(hipError_t) { return "invalid configuration"; }
inline hipError_t hipSetDevice(int) { return hipSuccess; }
inline hipError_t hipDriverGetVersion(int* version) { return *version = 1, hipSuccess; }
inline hipError_t hipGetDeviceCount(int* count) { return *count = 1, hipSuccess; }

inline hipError_t hipGetDeviceProperties(hipDeviceProp_t* properties, int) {
  *properties = {"stand-in", stand_in::device.architecture, 4, stand_in::kMemoryBytes};
  return hipSuccess;
}

inline hipError_t hipMemGetInfo(size_t* free, size_t* total) {
  *free = *total = stand_in::kMemoryBytes;
  return hipSuccess;
}

// New memory holds NaNs, and ends at a page that faults.
inline hipError_t hipMalloc(void** memory, size_t bytes) {
  constexpr size_t kPage = 64 << 10;
  const size_t open = (bytes + kPage - 1) / kPage * kPage;
  auto* start = static_cast<char*>(
      mmap(nullptr, open + kPage, PROT_NONE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0));
  if (mprotect(start, open, PROT_READ | PROT_WRITE) != 0) stand_in::trap("out of memory");
  *memory = std::memset(start + (open - bytes) / 16 * 16, 0xff, bytes);
  stand_in::mappings[*memory] = {start, open + kPage};
  return hipSuccess;
}

inline hipError_t hipFree(void* memory) {
  const std::span<char> mapping = stand_in::mappings.extract(memory).mapped();
  munmap(mapping.data(), mapping.size());
  return hipSuccess;
}

inline hipError_t hipHostMalloc(void** memory, size_t bytes, int) {
  return hipMalloc(memory, bytes);
}
inline hipError_t hipHostFree(void* memory) { return hipFree(memory); }

inline hipError_t hipStreamCreateWithPriority(hipStream_t* stream, int, int) {
  return *stream = new stand_in::Stream, hipSuccess;
}
inline hipError_t hipStreamDestroy(hipStream_t stream) { return delete stream, hipSuccess; }
inline hipError_t hipStreamQuery(hipStream_t) { return hipSuccess; }
inline hipError_t hipStreamSynchronize(hipStream_t) { return hipSuccess; }

inline hipError_t hipEventCreateWithFlags(hipEvent_t* event, int) {
  return *event = new int, hipSuccess;
}
inline hipError_t hipEventDestroy(hipEvent_t event) { return delete event, hipSuccess; }
inline hipError_t hipEventRecord(hipEvent_t, hipStream_t) { return hipSuccess; }
inline hipError_t hipStreamWaitEvent(hipStream_t, hipEvent_t, int) { return hipSuccess; }

inline hipError_t hipMemcpyAsync(void* to, const void* from, size_t bytes, int,
                                 hipStream_t stream) {
  return stream->queue([=] { std::memcpy(to, from, bytes); });
}

inline hipError_t hipMemsetAsync(void* to, int byte, size_t bytes, hipStream_t stream) {
  return stream->queue([=] { std::memset(to, byte, bytes); });
}

inline hipError_t hipStreamBeginCapture(hipStream_t stream, int) {
  return stream->captured = new stand_in::Work, hipSuccess;
}

inline hipError_t hipStreamEndCapture(hipStream_t stream, hipGraph_t* graph) {
  return *graph = std::exchange(stream->captured, nullptr), hipSuccess;
}

inline hipError_t hipGraphInstantiateWithFlags(hipGraphExec_t* executable, hipGraph_t graph, int) {
  return *executable = new stand_in::Work(*graph), hipSuccess;
}

inline hipError_t hipGraphLaunch(hipGraphExec_t executable, hipStream_t) {
  for (const auto& work : *executable) work();
  return hipSuccess;
}

inline hipError_t hipGraphDestroy(hipGraph_t graph) { return delete graph, hipSuccess; }
inline hipError_t hipGraphExecDestroy(hipGraphExec_t executable) {
  return hipGraphDestroy(executable);
}
