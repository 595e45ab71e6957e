#include "backends/gpu/plan/buffers.h"

#include <algorithm>
#include <numeric>

#include "backends/gpu/plan/calls.h"
#include "backends/gpu/plan/packing.h"
#include "backends/gpu/plan/step_writer.h"
#include "graph/buffer_plan.h"

namespace isobit::gpu {
namespace {

// Pointers are null while memory is only counted.
template <class Item>
Item* offset(Item* start, size_t by) {
  return start == nullptr ? start : start + by;
}

// Room for the slices of a matmul of floats, whose blocks might otherwise leave the card idle.
size_t float_slice_floats(const Graph& graph, const Limits& limits) {
  constexpr size_t kMost = size_t{16} << 20;
  size_t most = 0;
  for (const Node& node : graph.nodes) {
    const auto* op = std::get_if<op::MatMul>(&node.op);
    if (op == nullptr || type_info(graph.weights[op->weight].type).quantized) continue;
    const Weight& weight = graph.weights[op->weight];
    const size_t slices = divide_up(weight.columns, slice_length(weight.columns));
    const size_t sums =
        slices * limits.count(node.rows) * round_up(weight.rows, call::MultiplyFloats::kBlockRows);
    if (sums <= kMost) most = std::max(most, sums);
  }
  return most;
}

}  // namespace

template <class Item>
Item* Buffers::constant(Item* address, size_t count, const Item* source) {
  if (count > 0) constants.push_back({address, count * sizeof(Item), source});
  return address;
}

Buffers::Buffers(const Graph& graph, const FunctionOptions& function, const Limits& limits,
                 size_t quantized_slice_floats, Memory& memory) {
  for (const Weight& weight : graph.weights) {
    const MatrixShape shape = shape_of(weight.type, weight.rows, weight.columns);
    forms.emplace_back(weight, function);
    if (weight.is_lent) {
      matrices.push_back(shape.matrix);
      continue;
    }
    matrices.push_back(shape.at(memory.take<uint8_t>(shape.data_bytes + shape.scale_bytes)));
    // Their packing leaves the padding alone.
    if (!type_info(weight.type).quantized) constant(matrices.back().data, shape.data_bytes);
  }
  take_borrowing_memory(graph, memory);
  take_matmul_memory(graph, limits, memory);
  take_long_rows(graph, limits, memory);
  slice_floats =
      std::max(quantized.empty() ? 0 : quantized_slice_floats, float_slice_floats(graph, limits));
  slice_sums = memory.take<float>(slice_floats);

  const auto take_copy = [&](const std::vector<float>& values) {
    return constant(memory.take<float>(values.size()), values.size(), values.data());
  };
  const size_t most_rows = limits.rows;
  const BufferPlan plan = plan_buffers(graph, limits, kFusedNodes);
  auto* values = memory.take<float>(plan.total);
  for (const Node& node : graph.nodes) {
    // Inputs all arrive before the first kernel, so they cannot share room.
    rows.push_back(std::holds_alternative<op::Input>(node.op)
                       ? memory.take<float>(most_rows * node.width)
                       : offset(values, plan.offsets[rows.size()]));
    gains.push_back(take_copy(node.gain));
    biases.push_back(take_copy(node.bias));
  }
  for (const RopeTable& table : graph.rope_tables) {
    turns.push_back(memory.take<double>(2 * table.pairs()));
    constant(turns.back(), table.pairs(), table.turns.data());
    constant(offset(turns.back(), table.pairs()), table.pairs(), table.long_turns.data());
    rotations.push_back(memory.take<Rotation>(most_rows * table.pairs()));
  }
  take_attention_memory(graph, limits, memory);
  take_sequence_memory(graph, limits, kv_narrow(function), memory);

  step_words = memory.take<int>(StepWriter::most_words(limits));
  const size_t parts = divide_up(graph.nodes[graph.outputs[0]].width, DrawArgs::kPartLogits);
  draw_parts = memory.take<uint64_t>(2 * (parts + DrawArgs::kSpareParts) * limits.wanted_rows);

  written_words = memory.take_on_host<int>(StepWriter::most_words(limits));
  take_delegate_memory(graph, limits, memory);
  outcomes = memory.take_on_host<DrawOutcome>(limits.wanted_rows);
}

void Buffers::take_matmul_memory(const Graph& graph, const Limits& limits, Memory& memory) {
  int pairs = 0;
  int expert_blocks = 0;
  for (const Node& node : graph.nodes) {
    const auto* op = std::get_if<op::ExpertMatMul>(&node.op);
    if (op == nullptr) continue;
    pairs = std::max(pairs, limits.rows * op->chosen);
    const int columns = pairs * columns_per_token(forms[op->weight].is_wide());
    expert_blocks = std::max(expert_blocks, op->experts + columns / kColumnPadding);
  }
  const size_t expert_columns = static_cast<size_t>(expert_blocks) * kColumnPadding;
  groups = {memory.take<int>(pairs), memory.take<int>(expert_columns),
            memory.take<ExpertBlock>(pairs), memory.take<int>(pairs > 0 ? 1 : 0)};

  for (const Node& node : graph.nodes) {
    const int weight = node.multiplied_weight();
    if (weight < 0 || !forms[weight].is_quantized()) continue;
    const InputForm& form = forms[weight];
    const auto take = [&](std::map<InputForm, QuantizedRows>& buffers, size_t columns) {
      if (buffers.contains(form)) return;
      const int steps = matrices[weight].steps;
      const size_t bytes = (columns / kTileColumns * steps + 1) * kActivationStepBytes;
      void* data = constant(memory.take<uint8_t>(bytes), bytes);
      buffers[form] = {static_cast<ActivationStep*>(data), steps, form.is_wide()};
    };
    take(quantized, round_up(limits.rows * columns_per_token(form.is_wide()), kColumnPadding));
    if (std::holds_alternative<op::ExpertMatMul>(node.op)) take(spread, expert_columns);
  }
}

void Buffers::take_long_rows(const Graph& graph, const Limits& limits, Memory& memory) {
  std::map<InputForm, int> most_rows;
  for (const Node& node : graph.nodes) {
    const int weight = node.multiplied_weight();
    if (weight < 0 || !forms[weight].is_long()) continue;
    const auto* op = std::get_if<op::ExpertMatMul>(&node.op);
    int& most = most_rows[forms[weight]];
    most = std::max(most, limits.rows * (op == nullptr ? 1 : op->chosen));
  }
  for (const auto& [form, count] : most_rows) {
    const int lines = count * columns_per_token(form.is_wide());
    const int steps = divide_up(form.length, kLongBlock);
    long_rows[form] = {memory.take<uint8_t>(size_t{kLongBlock} * steps * lines),
                       memory.take<float>(count), lines, steps, form.is_wide()};
  }
}

void Buffers::take_attention_memory(const Graph& graph, const Limits& limits, Memory& memory) {
  size_t vectors = 0;
  size_t pieces = 0;
  size_t item_floats = 0;
  for (const Node& node : graph.nodes) {
    const auto* attend = std::get_if<op::Attend>(&node.op);
    if (attend == nullptr) continue;
    const int size = graph.caches[attend->cache].head_size;
    const size_t heads = node.width / size;
    pieces = std::max(pieces, heads * divide_up(padded_head_size(size), kHeadPiece));
    vectors = std::max(vectors, heads * padded_head_size(size) / 8);
    item_floats = std::max(item_floats, heads * tile_sum_floats(size));
  }
  queries = {memory.take<PackedVector>(round_up(limits.rows, kTileColumns) * vectors),
             memory.take<float>(limits.rows * pieces)};
  most_items = StepWriter::most_items(limits);
  tile_sums = memory.take<float>(most_items * item_floats);
  const size_t counters = limits.rows * pieces;
  spans = {constant(memory.take<unsigned>(1), 1), constant(memory.take<int>(counters), counters),
           memory.take<float>(2 * counters)};
}

void Buffers::take_sequence_memory(const Graph& graph, const Limits& limits, KvNarrow narrow,
                                   Memory& memory) {
  const auto count = [&](Pool pool) { return PagedSequences::page_count(graph, limits, pool); };
  std::vector<std::pair<size_t, size_t>> places;  // a cache's part, and where it is in that
  for (const KvCache& cache : graph.caches) {
    std::vector<Slots>& parts = pages[pool_of(cache)];
    const size_t bytes = cache.heads * kv_tile_bytes(cache.head_size, narrow);
    if (parts.empty() ||
        (parts.back().bytes + bytes) * count(pool_of(cache)) > memory.largest_buffer())
      parts.push_back({});
    places.emplace_back(parts.size() - 1, parts.back().bytes);
    parts.back().bytes += bytes;
  }
  for (const Pool pool : kPools) {
    for (Slots& part : pages[pool]) part.start = memory.take<uint8_t>(count(pool) * part.bytes);
  }
  for (const KvCache& cache : graph.caches) {
    const auto [index, in_page] = places[caches.size()];
    const Slots& part = pages[pool_of(cache)][index];
    caches.push_back({offset(part.start, in_page), part.bytes, static_cast<int>(pool_of(cache)),
                      cache.heads, cache.head_size, narrow});
  }

  const size_t slot_floats = std::accumulate(graph.states.begin(), graph.states.end(), size_t{0});
  auto* next = memory.take<float>(limits.sequences * slot_floats);
  state_slots = {reinterpret_cast<uint8_t*>(next), slot_floats * sizeof(float)};
  for (const int floats : graph.states) {
    states.push_back({next, slot_floats});
    next = offset(next, floats);
  }
}

void Buffers::take_delegate_memory(const Graph& graph, const Limits& limits, Memory& memory) {
  size_t inputs = 0;
  size_t widest = 0;
  for (const Node& node : graph.nodes) {
    if (!std::holds_alternative<op::Delegate>(node.op)) continue;
    inputs = std::max(inputs, node.inputs.size());
    widest = std::max<size_t>(widest, node.width);
    for (const int input : node.inputs) widest = std::max<size_t>(widest, graph.nodes[input].width);
  }
  while (delegate_inputs.size() < inputs)
    delegate_inputs.push_back(memory.take_on_host<float>(widest * limits.rows));
  delegate_output = memory.take_on_host<float>(widest * limits.rows);
}

}  // namespace isobit::gpu
