#pragma once

#include "graph/batch.h"

namespace isobit {

// Where each node's rows go in one block of floats. Nodes that are never alive together share room.
struct BufferPlan {
  std::vector<size_t> offsets;
  size_t total = 0;
};

// A node's room is not reused until `delay` nodes after its last reader, so a backend may fuse
// that many neighbours.
BufferPlan plan_buffers(const Graph& graph, const Limits& limits, int delay = 0);

}  // namespace isobit
