#pragma once

#include <map>

#include "backends/gpu/kernels.h"
#include "backends/gpu/resources.h"
#include "graph/batch.h"
#include "isobit/options.h"

namespace isobit::gpu {

// Kernels fuse up to this many neighbouring nodes.
inline constexpr int kFusedNodes = 4;

// All the device memory that a graph needs.
struct Buffers {
  Buffers(const Graph& graph, const FunctionOptions& function, const Limits& limits,
          int multiprocessors, DeviceMemory::Mode mode);

  // Copies in and packs what does not change, and waits for it.
  void upload(const Graph& graph, const Queue& queue) const;

  DeviceMemory memory;
  std::vector<DeviceMatrix> matrices;
  std::vector<float*> rows;   // for each node
  std::vector<float*> gains;  // for each node that has them
  std::vector<double*> turns;
  std::vector<Rotation*> rotations;
  // By row length, since the padding after a row must stay zero.
  std::map<int, QuantizedRows> quantized;
  size_t quantized_column_tiles;
  float* slice_sums;

  uint8_t* pages;
  size_t page_bytes = 0;
  std::vector<KvView> caches;
  Queries queries;
  float* tile_sums;

  int* step_words;
  ulonglong2* draw_parts;
};

}  // namespace isobit::gpu
