#pragma once

#include <exception>

#include "backends/gpu/plan/buffers.h"

namespace isobit::gpu {

// The host's side of each call::Host, which a driver may run on a thread of its own.
class Delegates {
 public:
  Delegates(const Graph& graph, const Buffers& buffers);

  // A callback for a driver, which never throws, and its argument for one node.
  static void compute(void* argument);
  void* argument_for(const Graph& graph, int node);

  // The batch must last until the step has ended.
  void begin_step(const Batch& batch);
  // Throws what a call threw.
  void end_step() const;

 private:
  struct Argument {
    Delegates* owner;
    op::Delegate op;
    RowSet rows;
    size_t inputs;
  };

  const Buffers& buffers_;
  std::vector<Argument> calls_;  // for each node
  const Batch* batch_ = nullptr;
  std::exception_ptr failure_;
};

}  // namespace isobit::gpu
