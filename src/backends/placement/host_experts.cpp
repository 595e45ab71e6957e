#include "backends/placement/host_experts.h"

#include <algorithm>

#include "backends/placement/split.h"

namespace isobit {
namespace {

// For each ExpertMatMul, in order.
std::vector<int> expert_weights(const Graph& graph) {
  std::vector<int> weights;
  for (const Node& node : graph.nodes) {
    if (const auto* op = std::get_if<op::ExpertMatMul>(&node.op)) weights.push_back(op->weight);
  }
  return weights;
}

}  // namespace

struct HostExperts::Runner {
  void run(int stage, const std::vector<int>& widths, int rows,
           std::span<const float* const> inputs, float* out) {
    batch.stage = stage;
    batch.rows.clear();
    batch.wanted.clear();
    batch.inputs.clear();
    for (int row = 0; row < rows; ++row) {
      batch.rows.push_back({0, row, sequence, false});
      batch.wanted.push_back(row);
    }
    for (size_t i = 0; i < inputs.size(); ++i) {
      batch.inputs.emplace_back(inputs[i], static_cast<size_t>(rows) * widths[i]);
    }
    program->sequences().commit(sequence, 0);
    program->run(batch);
    for (int row = 0; row < rows; ++row) {
      const std::span<const float> values = program->output(stage, row);
      out = std::copy(values.begin(), values.end(), out);
    }
  }

  std::unique_ptr<Program> program;
  SequenceId sequence = 0;
  Batch batch;
};

HostExperts::HostExperts(const Graph& graph, std::optional<Loan> loan)
    : runner_(std::make_shared<Runner>()) {
  ExpertSplit parts = split_off_experts(graph, [&](int stage, const std::vector<int>& widths) {
    return op::Delegate{[runner = runner_, stage, widths](
                            int rows, std::span<const float* const> inputs, float* out) {
      runner->run(stage, widths, rows, inputs, out);
    }};
  });
  experts_ = std::move(parts.experts);
  rest_ = std::move(parts.rest);
  if (!loan || parts.runs.empty()) return;
  lent_ = std::make_shared<LentExperts>(
      LentExperts{graph, std::move(parts.runs), {}, loan->threads, loan->always});
  for (const int index : expert_weights(graph)) {
    Weight& weight = lent_->whole.weights[index];
    weight = {weight.name, weight.type, weight.rows, weight.columns};
    weight.is_lent = true;
  }
  rest_.lent_experts = lent_;
}

void HostExperts::load(const Backend& host, const FunctionOptions& function, int most_rows) {
  runner_->program = host.load(experts_, function, {most_rows, most_rows, 1, most_rows});
  runner_->sequence = runner_->program->sequences().open();
  if (!lent_) return;
  const std::vector<int> in_whole = expert_weights(lent_->whole);
  const std::vector<int> on_host = expert_weights(experts_);
  lent_->panels.resize(lent_->whole.weights.size());
  for (size_t i = 0; i < in_whole.size(); ++i)
    lent_->panels[in_whole[i]] = runner_->program->panels(on_host[i]);
}

}  // namespace isobit
