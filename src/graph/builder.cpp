#include "graph/builder.h"

#include <algorithm>

#include "base/fail.h"
#include "numerics/attention.h"

namespace isobit {
namespace {

void require_width(std::string_view op, int expected, int actual) {
  if (expected != actual) fail(op, ": expected rows of ", expected, ", found ", actual);
}

void require_whole_heads(std::string_view op, int width, int head_size) {
  if (head_size < 2 || head_size > kMaxHeadSize || head_size % 2 != 0) {
    fail(op, ": expected an even head size up to ", kMaxHeadSize, ", found ", head_size);
  }
  if (width % head_size != 0) {
    fail(op, ": expected rows that are a multiple of ", head_size, ", found ", width);
  }
}

// Later tokens attend to every row's keys and values, so what feeds a cache needs all rows.
void choose_row_sets(std::vector<Node>& nodes) {
  for (Node& node : nodes) {
    const bool needs_all =
        std::holds_alternative<op::StoreKv>(node.op) || std::holds_alternative<op::Input>(node.op);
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

int GraphBuilder::add_rope_table(RopeTable table) {
  if (table.long_turns.empty()) table.long_turns = table.turns;
  require_width("rope table", table.pairs(), static_cast<int>(table.long_turns.size()));
  graph_.rope_tables.push_back(std::move(table));
  return static_cast<int>(graph_.rope_tables.size()) - 1;
}

int GraphBuilder::add_weight(const Weight& weight) {
  auto& weights = graph_.weights;
  // A tied table is listed once, so that it is held once.
  const auto same = std::find_if(weights.begin(), weights.end(),
                                 [&](const Weight& other) { return other.name == weight.name; });
  if (same != weights.end()) return static_cast<int>(same - weights.begin());
  weights.push_back(weight);
  return static_cast<int>(weights.size()) - 1;
}

Value GraphBuilder::append(Op op, const std::vector<Value>& inputs, int width) {
  Node& node = graph_.nodes.emplace_back(Node{std::move(op), {}, width, layer_});
  for (const Value input : inputs) node.inputs.push_back(input.node);
  return {static_cast<int>(graph_.nodes.size()) - 1};
}

Value GraphBuilder::input(int width) { return append(op::Input{input_count_++}, {}, width); }

Value GraphBuilder::embed(const Weight& table) {
  return append(op::Embed{add_weight(table)}, {}, table.columns);
}

Value GraphBuilder::matmul(const Weight& weight, Value x) {
  require_width("matmul by " + weight.name, weight.columns, width(x));
  return append(op::MatMul{add_weight(weight)}, {x}, weight.rows);
}

Value GraphBuilder::rms_norm(Value x, std::vector<float> gain, float epsilon) {
  require_width("rms_norm", static_cast<int>(gain.size()), width(x));
  return append(op::RmsNorm{std::move(gain), epsilon}, {x}, width(x));
}

Value GraphBuilder::rope(Value heads, int table, int head_size) {
  require_whole_heads("rope", width(heads), head_size);
  const int rotated = 2 * graph_.rope_tables.at(table).pairs();
  if (rotated > head_size)
    fail("rope: expected at most ", head_size, " to rotate, found ", rotated);
  return append(op::Rope{table, head_size}, {heads}, width(heads));
}

int GraphBuilder::store_kv(Value keys, Value values, int head_size) {
  require_whole_heads("store_kv", width(keys), head_size);
  require_width("store_kv", width(keys), width(values));
  const int cache = static_cast<int>(graph_.caches.size());
  graph_.caches.push_back({width(keys) / head_size, head_size});
  append(op::StoreKv{cache}, {keys, values}, 0);
  return cache;
}

Value GraphBuilder::attend(Value queries, int cache, float scale, int window) {
  const KvCache& shape = graph_.caches.at(cache);
  const int kv_width = shape.heads * shape.head_size;
  if (width(queries) % kv_width != 0) {
    fail("attend: expected rows that are a multiple of ", kv_width, ", found ", width(queries));
  }
  if (!(scale > 0)) fail("attend: expected a positive scale, found ", scale);
  return append(op::Attend{cache, scale, window}, {queries}, width(queries));
}

Value GraphBuilder::swiglu(Value gate, Value up) {
  require_width("swiglu", width(gate), width(up));
  return append(op::SwiGlu{}, {gate, up}, width(gate));
}

Value GraphBuilder::add(Value a, Value b) {
  require_width("add", width(a), width(b));
  return append(op::Add{}, {a, b}, width(a));
}

Graph GraphBuilder::finish(const std::vector<Value>& outputs) {
  for (const Value output : outputs) graph_.outputs.push_back(output.node);
  choose_row_sets(graph_.nodes);
  insert_selections(graph_);
  return std::move(graph_);
}

}  // namespace isobit
