#include "graph/builder.h"

#include <algorithm>

#include "base/arithmetic.h"
#include "base/fail.h"
#include "graph/wanted_rows.h"
#include "numerics/attention.h"
#include "numerics/experts.h"
#include "numerics/recurrence.h"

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

void require_optional(std::string_view op, int64_t expected, const std::vector<float>& values) {
  if (values.empty() || std::ssize(values) == expected) return;
  fail(op, ": expected ", expected, " constants, found ", values.size());
}

// Backends index rows with ints.
constexpr int64_t kMaxFloats = 1 << 24;
// So that an expert is whole tiles of rows on every backend.
constexpr int kExpertRowMultiple = 32;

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

int GraphBuilder::add_state(int64_t floats) {
  require_within("the size of a recurrent state", floats, int64_t{1}, kMaxFloats);
  graph_.states.push_back(static_cast<int>(floats));
  return static_cast<int>(graph_.states.size()) - 1;
}

Value GraphBuilder::append(Op op, const std::vector<Value>& inputs, int64_t width, Floats gain,
                           Floats bias) {
  require_within("the length of a row", width, int64_t{0}, kMaxFloats);
  Node& node = graph_.nodes.emplace_back(Node{std::move(op), {}, static_cast<int>(width), layer_});
  for (const Value input : inputs) node.inputs.push_back(input.node);
  node.gain = std::move(gain);
  node.bias = std::move(bias);
  return {static_cast<int>(graph_.nodes.size()) - 1};
}

Value GraphBuilder::input(int width) { return append(op::Input{input_count_++}, {}, width); }

Value GraphBuilder::embed(const Weight& table, op::Embed::By by) {
  return append(op::Embed{add_weight(table), by}, {}, table.columns);
}

Value GraphBuilder::matmul(const Weight& weight, Value x, Floats bias) {
  require_width("matmul by " + weight.name, weight.columns, width(x));
  require_optional("matmul by " + weight.name, weight.rows, bias);
  return append(op::MatMul{add_weight(weight)}, {x}, weight.rows, {}, std::move(bias));
}

Value GraphBuilder::rms_norm(Value x, Floats gain, float epsilon) {
  const auto length = static_cast<int>(gain.size());
  if (length != width(x)) require_whole_heads("rms_norm", width(x), length);
  return append(op::RmsNorm{epsilon}, {x}, width(x), std::move(gain));
}

Value GraphBuilder::layer_norm(Value x, Floats gain, Floats bias, float epsilon) {
  require_width("layer_norm", static_cast<int>(gain.size()), width(x));
  require_width("layer_norm", static_cast<int>(bias.size()), width(x));
  return append(op::LayerNorm{epsilon}, {x}, width(x), std::move(gain), std::move(bias));
}

Value GraphBuilder::scale(Value x, Floats gain) {
  if (gain.size() != 1) require_width("scale", static_cast<int>(gain.size()), width(x));
  return append(op::Scale{}, {x}, width(x), std::move(gain));
}

Value GraphBuilder::columns(Value x, int first, int count, int period) {
  if (period == 0) period = width(x);
  if (first < 0 || count < 1 || count > period - first || width(x) % period != 0) {
    fail("columns: cannot take ", count, " from ", first, " in every ", period, " of ", width(x));
  }
  const int width_taken = width(x) / period * count;
  return append(op::Columns{first, count, period}, {x}, width_taken);
}

Value GraphBuilder::rope(Value heads, int table, int head_size) {
  require_whole_heads("rope", width(heads), head_size);
  const int rotated = 2 * graph_.rope_tables.at(table).pairs();
  if (rotated > head_size)
    fail("rope: expected at most ", head_size, " to rotate, found ", rotated);
  return append(op::Rope{table, head_size}, {heads}, width(heads));
}

int GraphBuilder::store_kv(Value keys, Value values, int head_size, int window) {
  require_whole_heads("store_kv", width(keys), head_size);
  require_width("store_kv", width(keys), width(values));
  const int cache = static_cast<int>(graph_.caches.size());
  graph_.caches.push_back({width(keys) / head_size, head_size, window});
  append(op::StoreKv{cache}, {keys, values}, 0);
  return cache;
}

Value GraphBuilder::attend(Value queries, int cache, float scale, Floats sinks) {
  const KvCache& shape = graph_.caches.at(cache);
  const int kv_width = shape.heads * shape.head_size;
  if (width(queries) % kv_width != 0) {
    fail("attend: expected rows that are a multiple of ", kv_width, ", found ", width(queries));
  }
  if (!(scale > 0)) fail("attend: expected a positive scale, found ", scale);
  if (!graph_.causal && shape.window > 0) fail("attend: a window needs causal attention");
  require_optional("attend", width(queries) / shape.head_size, sinks);
  for (const float sink : sinks) require_within("attend: a sink", sink, -1e6f, 1e6f);
  return append(op::Attend{cache, scale}, {queries}, width(queries), {}, std::move(sinks));
}

Value GraphBuilder::activate(Activation kind, Value x, std::optional<Value> up, float limit) {
  if (kind == Activation::soft_cap || kind == Activation::clamped_silu) {
    require_within("activate: the limit", limit, 1e-3f, 1e9f);
  }
  if (!up) return append(op::Activate{kind, limit}, {x}, width(x));
  if (width(x) != 1) require_width("activate", width(x), width(*up));
  return append(op::Activate{kind, limit}, {x, *up}, width(*up));
}

Value GraphBuilder::add(Value a, Value b) {
  require_width("add", width(a), width(b));
  return append(op::Add{}, {a, b}, width(a));
}

Value GraphBuilder::route(Value logits, int chosen, Floats gains) {
  require_within("the number of experts", width(logits), 1, kMaxExperts);
  require_within("the experts used", chosen, 1, std::min(width(logits), kMaxChosenExperts));
  require_optional("route", width(logits), gains);
  return append(op::Route{chosen}, {logits}, int64_t{2} * chosen, std::move(gains));
}

Value GraphBuilder::expert_matmul(const Weight& weight, Value x, Value route, Floats bias) {
  const std::string label = "expert_matmul by " + weight.name;
  const int chosen = std::get<op::Route>(graph_.nodes[route.node].op).chosen;
  const int experts = width({graph_.nodes[route.node].inputs[0]});
  if (weight.rows % (experts * kExpertRowMultiple) != 0 || weight.columns % kGroupSize != 0) {
    fail(label, ": expected ", experts, " matrices whose sides are multiples of ",
         kExpertRowMultiple, ", found ", weight.rows, " rows of ", weight.columns);
  }
  if (width(x) != weight.columns) require_width(label, chosen * weight.columns, width(x));
  require_optional(label, weight.rows, bias);
  return append(op::ExpertMatMul{add_weight(weight), experts, chosen}, {x, route},
                int64_t{chosen} * (weight.rows / experts), {}, std::move(bias));
}

Value GraphBuilder::mix_experts(Value x, Value route) {
  const int chosen = std::get<op::Route>(graph_.nodes[route.node].op).chosen;
  require_width("mix_experts", round_up(width(x), chosen), width(x));
  return append(op::MixExperts{chosen}, {x, route}, width(x) / chosen);
}

Value GraphBuilder::convolve(Value x, Floats taps) {
  const int count = static_cast<int>(taps.size()) / width(x);
  require_within("the convolution's taps", count, 2, kMaxTaps);
  require_optional("convolve", int64_t{count} * width(x), taps);
  const int state = add_state(int64_t{count - 1} * width(x));
  return append(op::Convolve{state, count}, {x}, width(x), std::move(taps));
}

Value GraphBuilder::delta_net(Value qkv, Value alpha, Value beta, const DeltaNetShape& shape,
                              Floats rates, Floats alpha_bias) {
  const int heads = width(alpha);
  for (const int size : {shape.key_size, shape.value_size}) {
    if (size >= kDeltaLanes && size <= kMaxDeltaSize && size % kDeltaLanes == 0) continue;
    fail("delta_net: expected a head size that is a multiple of ", kDeltaLanes, " up to ",
         kMaxDeltaSize, ", found ", size);
  }
  require_within("delta_net: the key heads", shape.key_heads, 1, heads);
  const int state = add_state(int64_t{heads} * shape.key_size * shape.value_size);
  require_width("delta_net", 2 * shape.key_heads * shape.key_size + heads * shape.value_size,
                width(qkv));
  require_width("delta_net", heads, width(beta));
  require_width("delta_net", heads, static_cast<int>(rates.size()));
  require_width("delta_net", heads, static_cast<int>(alpha_bias.size()));
  for (const float rate : rates) require_within("delta_net: a decay rate", rate, -FLT_MAX, 0.0f);
  return append(
      op::DeltaNet{state, shape.key_heads, shape.key_size, shape.value_size, shape.epsilon},
      {qkv, alpha, beta}, int64_t{heads} * shape.value_size, std::move(rates),
      std::move(alpha_bias));
}

Graph GraphBuilder::finish(const std::vector<Value>& outputs) {
  for (const Value output : outputs) graph_.outputs.push_back(output.node);
  prune_unwanted_rows(graph_);
  return std::move(graph_);
}

}  // namespace isobit
