#include <algorithm>

#include "backends/placement/host_experts.h"
#include "backends/placement/pipeline.h"
#include "backends/placement/placement.h"

namespace isobit {
namespace {

Placement describe(const Graph& graph, const Backend& backend, int first_layer, int layers) {
  Placement placement = {backend.name(), first_layer, layers};
  for (const Node& node : graph.nodes) ++placement.op_counts[std::string(node.op_name())];
  return placement;
}

// The one that gives the logits comes first.
void name_backends(std::span<const Backend* const> in_order, PlacedProgram& placed) {
  std::vector<const Backend*> named;
  for (auto each = in_order.rbegin(); each != in_order.rend(); ++each) {
    const Backend* backend = *each;
    if (std::ranges::count(named, backend) > 0) continue;
    placed.backend += (named.empty() ? "" : "+") + backend->name();
    placed.device += (named.empty() ? "" : "; ") + backend->device();
    placed.exact = placed.exact && backend->exact();
    named.push_back(backend);
  }
}

}  // namespace

PlacedProgram load_stretches(const Graph& graph, std::span<const Stretch> stretches,
                             const FunctionOptions& function, const Limits& limits) {
  std::vector<int> starts = {0};
  for (const Stretch& stretch : stretches) starts.push_back(starts.back() + stretch.layers);
  std::vector<GraphPart> parts =
      split_layers(graph, std::span(starts).subspan(1, stretches.size() - 1));

  PlacedProgram placed = {.limits = limits, .exact = true};
  std::vector<const Backend*> backends;  // of each part
  std::vector<const Backend*> used;      // of each placement
  for (size_t index = 0; index < parts.size(); ++index) {
    const auto [backend, layers, expert_host, loan] = stretches[index];
    Graph& part = parts[index].graph;
    if (expert_host != nullptr) {
      if (HostExperts host(part, loan); !host.experts().nodes.empty()) {
        host.load(*expert_host, function, limits.rows);
        placed.placement.push_back(describe(host.experts(), *expert_host, starts[index], layers));
        placed.placement.back().experts_only = true;
        used.push_back(expert_host);
        part = host.rest();
      }
    }
    placed.placement.push_back(describe(part, *backend, starts[index], layers));
    if (const auto estimate =
            backend->estimate(part, function, limits_of_part(limits, index, parts.size()))) {
      placed.placement.back().device_bytes = estimate->needed;
    }
    backends.push_back(backend);
    used.push_back(backend);
  }
  name_backends(used, placed);
  placed.program = load_pipeline(std::move(parts), backends, function, limits);
  return placed;
}

}  // namespace isobit
