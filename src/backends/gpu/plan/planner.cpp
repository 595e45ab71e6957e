#include "backends/gpu/plan/planner.h"

namespace isobit::gpu {

void Planner::require_known_ops(const Graph& graph, std::string_view backend) {
  require_ops(graph, backend, [](const auto& op) {
    return requires(Planner & planner) { planner.add(op, 0); };
  });
}

std::vector<Call> Planner::plan(const Graph& graph, const Buffers& buffers, const Bucket& bucket,
                                bool tensor_cores, bool always_gates_long) {
  Planner planner(graph, buffers, bucket);
  planner.tensor_cores_ = tensor_cores;
  planner.always_gates_long_ = always_gates_long;
  planner.add_step();
  return std::move(planner.calls_);
}

Planner::Planner(const Graph& graph, const Buffers& buffers, const Bucket& bucket)
    : graph_(graph),
      buffers_(buffers),
      bucket_(bucket),
      readers_(graph.nodes.size()),
      planned_(graph.nodes.size()) {
  for (const Node& each : graph.nodes) {
    for (const int source : each.inputs) ++readers_[source];
  }
  for (const int index : graph.outputs) ++readers_[index];
  for (int index = 0; index < node_count(); ++index) {
    const int weight = node(index).multiplied_weight();
    if (weight >= 0 && graph.weights[weight].is_lent) borrowers_.push_back(index);
  }
}

void Planner::add_step() {
  for (size_t index = 0; index < graph_.rope_tables.size(); ++index) {
    const RopeTable& table = graph_.rope_tables[index];
    calls_.emplace_back(call::Rotations{bucket_.rows(RowSet::all, buffers_.step_words),
                                        buffers_.turns[index], table.pairs(), table.magnitude,
                                        buffers_.rotations[index]});
  }
  for (int index = 0; index < node_count(); ++index) {
    if (planned_[index] || rows(index).count == 0 || is_left_to_its_reader(index)) continue;
    const size_t first_call = calls_.size();
    std::visit(
        [&](const auto& op) {
          if constexpr (requires { this->add(op, index); }) this->add(op, index);
        },
        node(index).op);
    planned_[index] = true;
    borrow_weights(first_call);
  }
  if (const DrawInfo* draws = bucket_.draw_infos(buffers_.step_words)) {
    const int logits = graph_.outputs[0];
    calls_.emplace_back(call::Draw{{rows(logits), draws, floats(logits), node(logits).width,
                                    buffers_.draw_parts, buffers_.outcomes}});
  }
}

// For the nodes that the calls from `first_call` on compute.
void Planner::borrow_weights(size_t first_call) {
  for (auto next = borrowers_.begin(); next != borrowers_.end() && planned_[*next];) {
    const int weight = node(*next).multiplied_weight();
    calls_.insert(calls_.begin() + first_call++, call::Borrow{weight});
    calls_.emplace_back(call::GiveBack{weight});
    next = borrowers_.erase(next);
  }
}

MapArgs Planner::map_args(int index) {
  const float* second = node(index).inputs.size() > 1 ? input(index, 1) : nullptr;
  return {rows(index), input(index, 0),   input_width(index, 0),
          second,      node(index).width, map_output(index)};
}

NormArgs Planner::norm_args(int index) {
  return {.rows = rows(index),
          .a = input(index, 0),
          .gain = buffers_.gains[index],
          .bias = buffers_.biases[index],
          .width = node(index).width,
          .out = output(index)};
}

call::Copy& Planner::copy(int index, const float* from, int width, const MapOutput& to) {
  return std::get<call::Copy>(
      calls_.emplace_back(call::Copy{{rows(index), from, width, nullptr, width, to}}));
}

bool Planner::normalizes_heads(int index) const {
  return std::holds_alternative<op::RmsNorm>(node(index).op) &&
         std::ssize(node(index).gain) < node(index).width;
}

void Planner::add(const op::Embed& op, int index) {
  calls_.emplace_back(call::Embed{rows(index), buffers_.matrices[op.weight], op.by, floats(index)});
}

void Planner::add(const op::RmsNorm& op, int index) {
  if (normalizes_heads(index)) return add_heads(index);
  if (normalize_long(index)) return;
  calls_.emplace_back(call::RmsNorm{norm_args(index), op.epsilon});
}

void Planner::add(const op::LayerNorm& op, int index) {
  calls_.emplace_back(call::LayerNorm{norm_args(index), op.epsilon});
}

void Planner::add(const op::Add& /*op*/, int index) {
  const auto* norm = reader<op::RmsNorm>(index + 1, index);
  if (norm == nullptr || normalizes_heads(index + 1)) {
    calls_.emplace_back(call::Add{map_args(index)});
    return;
  }
  if (normalize_long(index + 1, index)) return;
  NormArgs args = norm_args(index + 1);
  args.a = input(index, 0);
  args.b = input(index, 1);
  args.sum = floats(index);
  call::RmsNorm call = {args, norm->epsilon};
  if (call::MixExperts* mix = mix_added_by(index)) {
    mix->may_wait = true;
    call.mix = *mix;
  }
  calls_.emplace_back(call);
  planned_[index + 1] = true;
}

void Planner::add(const op::Scale& /*op*/, int index) {
  calls_.emplace_back(
      call::Scale{map_args(index), buffers_.gains[index], node(index).gain.size() == 1});
}

void Planner::add(const op::Columns& op, int index) {
  calls_.emplace_back(call::Columns{map_args(index), op});
}

void Planner::add(const op::Activate& op, int index) {
  if (activate_long(op, index)) return;
  const call::Activate activation = {map_args(index), op};
  if (!gate_in_matmul(activation, index)) calls_.emplace_back(activation);
}

void Planner::add(const op::SelectWanted& /*op*/, int index) {
  calls_.emplace_back(call::Select{map_args(index)});
}

void Planner::add(const op::Convolve& op, int index) {
  calls_.emplace_back(
      call::Convolve{{rows(index), buffers_.states[op.state], input(index, 0),
                      buffers_.gains[index], op.taps, node(index).width, floats(index)}});
}

void Planner::add(const op::DeltaNet& op, int index) {
  calls_.emplace_back(
      call::DeltaNet{{rows(index), buffers_.states[op.state], op, input_width(index, 1),
                      input(index, 0), input(index, 1), input(index, 2), buffers_.gains[index],
                      buffers_.biases[index], floats(index)}});
}

// Kernels do the copying, since only the device knows how many of a bucket's rows are real.
void Planner::add(const op::Delegate& op, int index) {
  if (!op.compute) return;  // see choose_experts
  for (int which = 0; which < std::ssize(node(index).inputs); ++which) {
    copy(index, input(index, which), input_width(index, which),
         {{buffers_.delegate_inputs[which]}});
  }
  calls_.emplace_back(call::Host{index});
  copy(index, buffers_.delegate_output, node(index).width, {{floats(index)}}).follows_host = true;
}

}  // namespace isobit::gpu
