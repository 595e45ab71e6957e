#pragma once

#include "backends/gpu/plan/program_memory.h"

namespace isobit::gpu {

// The host's side of a call::Host. It is a copy, since choose_experts may change the node.
class HostWork {
 public:
  explicit HostWork(const Node& node)
      : op_(std::get<op::Delegate>(node.op)), rows_(node.rows), inputs_(node.inputs.size()) {}

  void compute(const Batch& batch, const Buffers& buffers, const ProgramMemory& memory) const {
    std::vector<float*> inputs(inputs_);
    for (size_t index = 0; index < inputs_; ++index)
      inputs[index] = memory.on_host(buffers.delegate_inputs[index]);
    op_.compute(batch.count(rows_), inputs, memory.on_host(buffers.delegate_output));
  }

 private:
  op::Delegate op_;
  RowSet rows_;
  size_t inputs_;
};

}  // namespace isobit::gpu
