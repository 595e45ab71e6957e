#include "graph/split.h"

#include <algorithm>
#include <map>

#include "base/fail.h"

namespace isobit {
namespace {

// Copies nodes into a new graph, with only the weights and caches that they use.
class Part {
 public:
  explicit Part(const Graph& whole) : whole_(whole) { graph.rope_tables = whole.rope_tables; }

  bool has(int node) const { return nodes_.contains(node); }
  int index_of(int node) const { return nodes_.at(node); }

  void add_as(int node, Node copy) {
    for (int& input : copy.inputs) input = index_of(input);
    nodes_[node] = static_cast<int>(graph.nodes.size());
    graph.nodes.push_back(std::move(copy));
  }

  void add(int node) {
    Node copy = whole_.nodes[node];
    const auto* attend = std::get_if<op::Attend>(&copy.op);
    if (attend != nullptr && !caches_.contains(attend->cache)) {
      fail("layer ", copy.layer,
           " reads an earlier layer's keys, so the model cannot be split there");
    }
    std::visit(
        [&](auto& op) {
          if constexpr (requires { op.weight; })
            renumber(op.weight, weights_, whole_.weights, graph.weights);
          if constexpr (requires { op.cache; })
            renumber(op.cache, caches_, whole_.caches, graph.caches);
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
};

}  // namespace

int count_layers(const Graph& graph) {
  int last = -1;
  for (const Node& node : graph.nodes) last = std::max(last, node.layer);
  return last + 1;
}

SplitGraph split_before_layer(const Graph& graph, int layer) {
  Part first(graph);
  Part second(graph);
  int index = 0;
  for (; graph.nodes.at(index).layer < layer; ++index) first.add(index);
  for (; index < std::ssize(graph.nodes); ++index) {
    for (const int input : graph.nodes[index].inputs) {
      if (second.has(input)) continue;
      const op::Input crossing = {static_cast<int>(first.graph.outputs.size())};
      second.add_as(input, {crossing, {}, graph.nodes[input].width, -1, RowSet::all});
      first.graph.outputs.push_back(first.index_of(input));
    }
    second.add(index);
  }
  for (const int output : graph.outputs) second.graph.outputs.push_back(second.index_of(output));
  return {std::move(first.graph), std::move(second.graph)};
}

}  // namespace isobit
