#include "backends/placement.h"

#include <algorithm>

#include "backends/cpu/cpu_backend.h"
#include "backends/registry.h"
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
  if (!backend.estimate(graph, function, limits))
    return place_whole(std::move(graph), function, limits, backend);
  const auto cpu = make_cpu_backend(schedule.isa, schedule.threads);
  if (schedule.gpu_layers == 0) return place_whole(std::move(graph), function, limits, *cpu);
  if (backend.exact()) run_self_check(backend, function);

  const int all_layers = count_layers(graph);
  const auto estimate = [&](int layers, int context) {
    const Limits tried = {limits.rows, limits.wanted_rows, limits.sequences, context};
    const auto result =
        layers == all_layers
            ? backend.estimate(graph, function, tried)
            : backend.estimate(split_before_layer(graph, all_layers - layers).second, function,
                               tried);
    return result.value_or(MemoryEstimate{});
  };
  // Read once, since other programs change it.
  const uint64_t available = estimate(all_layers, limits.context).available;
  const auto fits = [&](int layers, int context) {
    return estimate(layers, context).needed <= available;
  };

  const int least_context =
      schedule.context == 0 ? std::min(limits.context, kLeastFittedContext) : limits.context;
  const int layers =
      schedule.gpu_layers > 0
          ? std::min(schedule.gpu_layers, all_layers)
          : largest_that_fits(1, all_layers, [&](int count) { return fits(count, least_context); });
  limits.context = largest_that_fits(least_context, limits.context,
                                     [&](int context) { return fits(layers, context); });
  const uint64_t needed = estimate(layers, limits.context).needed;
  if (needed > available) {
    fail(layers, " of ", all_layers, " layers with a context of ", limits.context, " need ",
         needed >> 20, " MiB on ", backend.name(), " (", backend.device(), "), which has ",
         available >> 20, " MiB free; lower --ctx, --chunk or --gpu-layers, or use --backend cpu");
  }
  if (layers == all_layers) return place_whole(std::move(graph), function, limits, backend, needed);

  const int first_layer = all_layers - layers;
  SplitGraph parts = split_before_layer(graph, first_layer);
  const std::vector<Placement> placement = {describe(parts.first, *cpu, 0),
                                            describe(parts.second, backend, first_layer, needed)};
  auto program = load_split(std::move(parts), *cpu, backend, function, limits);
  return {std::move(program),
          limits,
          concat(backend.name(), "+", cpu->name()),
          concat(backend.device(), "; ", cpu->device()),
          backend.exact(),
          placement};
}

}  // namespace isobit
