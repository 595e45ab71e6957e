#include "backends/placement.h"

#include <algorithm>

#include "backends/cpu/cpu_backend.h"
#include "backends/host_experts.h"
#include "backends/module.h"
#include "backends/self_check.h"
#include "backends/split_program.h"
#include "base/fail.h"

namespace isobit {
namespace {

// Layers leave the device sooner than the context shrinks below this.
constexpr int kLeastFittedContext = 4096;

Placement describe(const Graph& graph, const Backend& backend, int first_layer,
                   uint64_t bytes = 0) {
  Placement placement = {backend.name(), first_layer, count_layers(graph) - first_layer, {}, bytes};
  for (const Node& node : graph.nodes) ++placement.op_counts[std::string(node.op_name())];
  return placement;
}

PlacedProgram place_whole(Graph graph, const FunctionOptions& function, const Limits& limits,
                          const Backend& backend, uint64_t bytes = 0) {
  const Placement placement = describe(graph, backend, 0, bytes);
  auto program = backend.load(std::move(graph), function, limits);
  return {std::move(program), limits,          backend.name(),
          backend.device(),   backend.exact(), {placement}};
}

// The largest value from `lowest` to `highest` that fits, or else `lowest`.
template <class Fits>
int largest_that_fits(int lowest, int highest, const Fits& fits) {
  if (fits(highest)) return highest;
  while (lowest < highest) {
    const int middle = highest - (highest - lowest) / 2;
    if (fits(middle)) {
      lowest = middle;
    } else {
      highest = middle - 1;
    }
  }
  return lowest;
}

}  // namespace

PlacedProgram place(Graph graph, const EngineOptions& options, const Limits& limits) {
  return place(std::move(graph), options, limits, *make_backend(options.schedule));
}

PlacedProgram place(Graph graph, const EngineOptions& options, Limits limits,
                    const Backend& backend) {
  const ScheduleOptions& schedule = options.schedule;
  const FunctionOptions& function = options.function;
  if (const auto* fixed = dynamic_cast<const FixedShapeBackend*>(&backend)) {
    limits = fixed->narrow(graph, schedule, limits);
  }
  if (!backend.estimate(graph, function, limits))
    return place_whole(std::move(graph), function, limits, backend);
  const auto cpu = make_cpu_backend(schedule.isa, schedule.threads);
  if (schedule.gpu_layers == 0) return place_whole(std::move(graph), function, limits, *cpu);
  if (backend.exact()) run_self_check(backend, function);

  const int all_layers = count_layers(graph);
  // The numbers of layers that can go on the device, ascending.
  std::vector<int> choices;
  for (int layers = 1; layers <= all_layers; ++layers) {
    if (can_split_before_layer(graph, all_layers - layers)) choices.push_back(layers);
  }
  const auto device_part = [&](int layers) {
    Graph part =
        layers == all_layers ? graph : split_before_layer(graph, all_layers - layers).second;
    if (schedule.cpu_moe) part = HostExperts(part).rest();
    return part;
  };
  const auto estimate = [&](const Graph& part, int context, int kv_tokens) {
    const Limits tried = {limits.rows, limits.wanted_rows, limits.sequences, context, kv_tokens};
    return backend.estimate(part, function, tried).value_or(MemoryEstimate{});
  };
  // Read once, since other programs change it.
  const uint64_t available = estimate(graph, limits.context, limits.context).available;
  const auto least_needed = [&](const Graph& part, int context) {
    return estimate(part, context, std::max(context, schedule.kv_tokens)).needed;
  };
  const auto fits = [&](const Graph& part, int context) {
    return least_needed(part, context) <= available;
  };

  const int least_context =
      schedule.context == 0 ? std::min(limits.context, kLeastFittedContext) : limits.context;
  const int layers =
      schedule.gpu_layers > 0
          ? std::min(schedule.gpu_layers, all_layers)
          : choices[largest_that_fits(0, static_cast<int>(choices.size()) - 1, [&](int choice) {
              return fits(device_part(choices[choice]), least_context);
            })];
  const Graph chosen = device_part(layers);
  limits.context = largest_that_fits(least_context, limits.context,
                                     [&](int context) { return fits(chosen, context); });
  uint64_t needed = least_needed(chosen, limits.context);
  if (needed > available) {
    fail(layers, " of ", all_layers, " layers with a context of ", limits.context, " need ",
         needed >> 20, " MiB on ", backend.name(), " (", backend.device(), "), which has ",
         available >> 20, " MiB free; lower --ctx, --chunk or --gpu-layers, or use --backend cpu");
  }
  if (schedule.kv_tokens == 0) {
    // Further contexts take half of what is left, so that another model can still load.
    const uint64_t allowed = needed + (available - needed) / 2;
    const int wanted = Limits{0, 0, schedule.sequences, limits.context}.shared_tokens();
    limits.kv_tokens = largest_that_fits(limits.context, wanted, [&](int tokens) {
      return estimate(chosen, limits.context, tokens).needed <= allowed;
    });
    needed = estimate(chosen, limits.context, limits.kv_tokens).needed;
  }

  const int first_layer = all_layers - layers;
  SplitGraph parts =
      first_layer > 0 ? split_before_layer(graph, first_layer) : SplitGraph{{}, std::move(graph)};
  std::vector<Placement> placement;
  if (first_layer > 0) placement.push_back(describe(parts.first, *cpu, 0));
  if (schedule.cpu_moe) {
    HostExperts host(parts.second);
    if (!host.experts().nodes.empty()) {
      host.load(*cpu, function, limits.rows);
      placement.push_back(describe(host.experts(), *cpu, first_layer));
      placement.back().layers = layers;
      placement.back().experts_only = true;
      parts.second = host.rest();
    }
  }
  if (placement.empty())
    return place_whole(std::move(parts.second), function, limits, backend, needed);
  placement.push_back(describe(parts.second, backend, first_layer, needed));
  auto program = first_layer > 0 ? load_split(std::move(parts), *cpu, backend, function, limits)
                                 : backend.load(std::move(parts.second), function, limits);
  return {std::move(program),
          limits,
          concat(backend.name(), "+", cpu->name()),
          concat(backend.device(), "; ", cpu->device()),
          backend.exact(),
          placement};
}

}  // namespace isobit
