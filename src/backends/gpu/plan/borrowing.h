#pragma once

// How a GPU plans for LentExperts.

#include "backends/gpu/plan/step_writer.h"
#include "backends/interface/lent_experts.h"

namespace isobit::gpu {

// A piece of a lent weight starts at a multiple of this many rows, which is whole tiles.
inline constexpr int kPieceRows = 128;

// The graph that the buffers are laid out for.
inline const Graph& with_experts(const Graph& graph) {
  return graph.lent_experts ? graph.lent_experts->whole : graph;
}
void with_experts(const Graph&& graph) = delete;

// Whether its panels go by way of a file's rows.
bool is_packed_from_rows(TensorType type);

// Makes a copy of `lent.whole` the graph to plan a bucket with. Where copying a layer's experts
// would take longer than the host needs for its rows, its nodes become Delegates, of which only the
// last computes. Returns whether any experts are left.
bool choose_experts(Graph& graph, const LentExperts& lent, const Bucket& bucket,
                    double link_bytes_per_s);

}  // namespace isobit::gpu
