#pragma once

#include "backends/cpu/long_layout.h"
#include "base/thread_pool.h"
#include "graph/graph.h"

namespace isobit::cpu {

// Part of the weight cache's key. It must change whenever the packed bytes do.
inline constexpr const char* kPackerVersion = "cpu panels 1";

// The CPU's copy of every weight that a matmul reads.
class PackedWeights {
 public:
  // Releases the source as it goes, so that the two are never resident together.
  PackedWeights(const Graph& graph, const LongKernels& kernels, ThreadPool& pool);

  const PackedMatrix& matrix(int weight) const { return matrices_[weight]; }
  // Decodes from the packed copy if there is one, so that a tied table is held once.
  void decode_row(int weight, int row, std::span<float> out) const;

 private:
  const Graph& graph_;
  std::vector<PackedMatrix> matrices_;
  std::shared_ptr<const uint8_t> memory_;
};

}  // namespace isobit::cpu
