#include "graph/wanted_rows.h"

namespace isobit {
namespace {

// Later tokens depend on every row of what feeds a cache or a state.
void choose_row_sets(std::vector<Node>& nodes) {
  for (Node& node : nodes) {
    const bool needs_all = std::holds_alternative<op::Convolve>(node.op) ||
                           std::holds_alternative<op::DeltaNet>(node.op) ||
                           std::holds_alternative<op::StoreKv>(node.op) ||
                           std::holds_alternative<op::Input>(node.op);
    node.rows = needs_all ? RowSet::all : RowSet::wanted;
  }
  for (auto node = nodes.rbegin(); node != nodes.rend(); ++node) {
    if (node->rows != RowSet::all) continue;
    for (const int input : node->inputs) nodes[input].rows = RowSet::all;
  }
}

// Puts a SelectWanted wherever wanted rows are read from a node that has all of them.
void insert_selections(Graph& graph) {
  std::vector<Node> nodes;
  std::vector<int> moved_to;
  std::vector<int> selected(graph.nodes.size(), -1);
  const auto wanted_rows_of = [&](int old_index, int layer) {
    const int index = moved_to[old_index];
    if (nodes[index].rows == RowSet::wanted) return index;
    if (selected[old_index] < 0) {
      selected[old_index] = static_cast<int>(nodes.size());
      nodes.push_back({op::SelectWanted{}, {index}, nodes[index].width, layer, RowSet::wanted});
    }
    return selected[old_index];
  };
  for (Node& node : graph.nodes) {
    for (int& input : node.inputs) {
      input = node.rows == RowSet::wanted ? wanted_rows_of(input, node.layer) : moved_to[input];
    }
    moved_to.push_back(static_cast<int>(nodes.size()));
    nodes.push_back(std::move(node));
  }
  for (int& output : graph.outputs) output = wanted_rows_of(output, -1);
  graph.nodes = std::move(nodes);
}

}  // namespace

void prune_unwanted_rows(Graph& graph) {
  choose_row_sets(graph.nodes);
  insert_selections(graph);
}

}  // namespace isobit
