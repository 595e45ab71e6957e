#pragma once

#include "backends/interface/lent_experts.h"

namespace isobit {

// Some adjacent layers of a graph.
struct GraphPart {
  // An output of an earlier part, for all rows.
  struct Source {
    int part;
    int output;
  };

  Graph graph;
  std::vector<Source> sources;  // for each op::Input; the first part has the whole graph's instead
};

// Not if the parts would share a cache.
bool can_split_before_layer(const Graph& graph, int layer);

// A new part starts at each of `cuts`, which ascend. The last has the whole graph's outputs.
std::vector<GraphPart> split_layers(const Graph& graph, std::span<const int> cuts);

struct ExpertSplit {
  // Staged: stage n is the nth run of nodes from an ExpertMatMul to a MixExperts, and gives output
  // n.
  Graph experts;
  // With a Delegate in each run's place.
  Graph rest;
  std::vector<LentExperts::Run> runs;
};

using MakeDelegate = std::function<op::Delegate(int stage, const std::vector<int>& input_widths)>;
ExpertSplit split_off_experts(const Graph& graph, const MakeDelegate& make_delegate);

}  // namespace isobit
