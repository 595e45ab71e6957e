#include "graph/buffer_plan.h"

#include <algorithm>
#include <climits>

#include "base/arithmetic.h"

namespace isobit {

BufferPlan plan_buffers(const Graph& graph, const Limits& limits, int delay) {
  const int node_count = static_cast<int>(graph.nodes.size());
  std::vector<int> busy_until(node_count);
  for (int index = 0; index < node_count; ++index) {
    busy_until[index] = index + delay;
    for (const int input : graph.nodes[index].inputs) busy_until[input] = index + delay;
  }
  for (const int output : graph.outputs) {
    if (!graph.staged) busy_until[output] = INT_MAX;
  }

  struct Buffer {
    size_t offset;
    size_t size;
    int busy_until;
  };
  constexpr size_t kAlignment = 64;
  std::vector<Buffer> buffers;
  BufferPlan plan;
  for (int index = 0; index < node_count; ++index) {
    const Node& node = graph.nodes[index];
    const size_t size =
        round_up(static_cast<size_t>(node.width) * limits.count(node.rows), kAlignment);
    // Activate's rows are the widest, and it may overwrite an input that it is the last to read.
    const bool in_place = delay == 0 && std::holds_alternative<op::Activate>(node.op) &&
                          graph.nodes[node.inputs[0]].width == node.width;
    auto buffer = std::find_if(buffers.begin(), buffers.end(), [&](const Buffer& candidate) {
      return candidate.size == size && candidate.busy_until < index + (in_place ? 1 : 0);
    });
    if (buffer == buffers.end()) {
      buffer = buffers.insert(buffer, {plan.total, size, 0});
      plan.total += size;
    }
    buffer->busy_until = busy_until[index];
    plan.offsets.push_back(buffer->offset);
  }
  return plan;
}

}  // namespace isobit
