#include "backends/gpu/plan/delegates.h"

namespace isobit::gpu {

Delegates::Delegates(const Graph& graph, const Buffers& buffers)
    : buffers_(buffers), calls_(graph.nodes.size()) {}

// A copy, since choose_experts may change the node while a captured graph still calls it.
void* Delegates::argument_for(const Graph& graph, int node) {
  const Node& called = graph.nodes[node];
  calls_[node] = {this, std::get<op::Delegate>(called.op), called.rows, called.inputs.size()};
  return &calls_[node];
}

void Delegates::compute(void* argument) {
  const auto& [self, op, rows, inputs] = *static_cast<const Argument*>(argument);
  if (self->failure_) return;
  const Buffers& buffers = self->buffers_;
  try {
    op.compute(self->batch_->count(rows), {buffers.delegate_inputs.data(), inputs},
               buffers.delegate_output);
  } catch (...) {
    self->failure_ = std::current_exception();
  }
}

void Delegates::begin_step(const Batch& batch) {
  batch_ = &batch;
  failure_ = nullptr;
}

void Delegates::end_step() const {
  if (failure_) std::rethrow_exception(failure_);
}

}  // namespace isobit::gpu
