#pragma once

#include "graph/graph.h"

namespace isobit {

// A graph cut in two. The first part's outputs, for all rows, are the second part's inputs.
struct SplitGraph {
  Graph first;
  Graph second;
};

int count_layers(const Graph& graph);

// The second part starts at `layer`. Throws if the parts would share a cache.
SplitGraph split_before_layer(const Graph& graph, int layer);

}  // namespace isobit
