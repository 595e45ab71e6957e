#include "backends/placement/split.h"

#include <algorithm>
#include <map>

#include "base/fail.h"

namespace isobit {
namespace {

// Copies nodes into a new graph, with only the weights, caches and states that they use.
class Part {
 public:
  explicit Part(const Graph& whole) : whole_(whole) {
    graph.rope_tables = whole.rope_tables;
    graph.causal = whole.causal;
    graph.loader = whole.loader;
  }

  bool has(int node) const { return nodes_.contains(node); }
  int index_of(int node) const { return nodes_.at(node); }

  void add_as(int node, Node copy) {
    for (int& input : copy.inputs) input = index_of(input);
    nodes_[node] = static_cast<int>(graph.nodes.size());
    graph.nodes.push_back(std::move(copy));
  }

  void add(int node) {
    Node copy = whole_.nodes[node];
    std::visit(
        [&](auto& op) {
          if constexpr (requires { op.weight; })
            renumber(op.weight, weights_, whole_.weights, graph.weights);
          if constexpr (requires { op.cache; })
            renumber(op.cache, caches_, whole_.caches, graph.caches);
          if constexpr (requires { op.state; })
            renumber(op.state, states_, whole_.states, graph.states);
        },
        copy.op);
    add_as(node, std::move(copy));
  }

  Graph graph;

 private:
  template <class Item>
  static void renumber(int& index, std::map<int, int>& moved, const std::vector<Item>& from,
                       std::vector<Item>& to) {
    if (moved.emplace(index, to.size()).second) to.push_back(from[index]);
    index = moved[index];
  }

  const Graph& whole_;
  std::map<int, int> nodes_;
  std::map<int, int> weights_;
  std::map<int, int> caches_;
  std::map<int, int> states_;
};

}  // namespace

bool can_split_before_layer(const Graph& graph, int layer) {
  std::vector<int> stored_in(graph.caches.size());
  for (const Node& node : graph.nodes) {
    if (const auto* store = std::get_if<op::StoreKv>(&node.op))
      stored_in[store->cache] = node.layer;
    const auto* attend = std::get_if<op::Attend>(&node.op);
    if (attend != nullptr && stored_in[attend->cache] < layer && node.layer >= layer) return false;
  }
  return true;
}

std::vector<GraphPart> split_layers(const Graph& graph, std::span<const int> cuts) {
  for (const int cut : cuts) {
    if (can_split_before_layer(graph, cut)) continue;
    fail("the model cannot be split before layer ", cut, ", since later layers read earlier keys");
  }
  std::vector<Part> parts(cuts.size() + 1, Part(graph));
  std::vector<GraphPart> split(parts.size());
  std::vector<int> part_of;
  int part = 0;
  const auto bring_in = [&](int node) {
    if (parts[part].has(node)) return;
    Part& owner = parts[part_of[node]];
    std::vector<GraphPart::Source>& sources = split[part].sources;
    const op::Input crossing = {static_cast<int>(sources.size())};
    parts[part].add_as(node, {crossing, {}, graph.nodes[node].width, -1, RowSet::all});
    sources.push_back({part_of[node], static_cast<int>(owner.graph.outputs.size())});
    owner.graph.outputs.push_back(owner.index_of(node));
  };
  for (int index = 0; index < std::ssize(graph.nodes); ++index) {
    while (part < std::ssize(cuts) && graph.nodes[index].layer >= cuts[part]) ++part;
    for (const int input : graph.nodes[index].inputs) bring_in(input);
    parts[part].add(index);
    part_of.push_back(part);
  }
  for (const int output : graph.outputs)
    parts.back().graph.outputs.push_back(parts.back().index_of(output));
  for (size_t index = 0; index < parts.size(); ++index)
    split[index].graph = std::move(parts[index].graph);
  return split;
}

ExpertSplit split_off_experts(const Graph& graph, const MakeDelegate& make_delegate) {
  Part rest(graph);
  Part experts(graph);
  std::vector<LentExperts::Run> runs;
  experts.graph.staged = true;
  experts.graph.rope_tables.clear();
  for (int index = 0; index < std::ssize(graph.nodes); ++index) {
    if (!std::holds_alternative<op::ExpertMatMul>(graph.nodes[index].op)) {
      rest.add(index);
      continue;
    }
    const int first = index;
    const int stage = static_cast<int>(experts.graph.outputs.size());
    const size_t stage_start = experts.graph.nodes.size();
    std::vector<int> inputs;
    std::vector<int> widths;
    for (;; ++index) {
      for (const int input : graph.nodes.at(index).inputs) {
        if (input >= first || std::count(inputs.begin(), inputs.end(), input) > 0) continue;
        widths.push_back(graph.nodes[input].width);
        experts.add_as(input, {op::Input{static_cast<int>(inputs.size())}, {}, widths.back()});
        inputs.push_back(input);
      }
      experts.add(index);
      if (std::holds_alternative<op::MixExperts>(graph.nodes[index].op)) break;
    }
    for (size_t at = stage_start; at < experts.graph.nodes.size(); ++at) {
      experts.graph.nodes[at].layer = stage;
      experts.graph.nodes[at].rows = RowSet::all;
    }
    experts.graph.outputs.push_back(experts.index_of(index));
    const Node& mixed = graph.nodes[index];
    runs.push_back({first, index, inputs, make_delegate(stage, widths)});
    rest.add_as(index, {runs.back().on_host, inputs, mixed.width, mixed.layer, mixed.rows});
  }
  for (const int output : graph.outputs) rest.graph.outputs.push_back(rest.index_of(output));
  return {std::move(experts.graph), std::move(rest.graph), std::move(runs)};
}

}  // namespace isobit
