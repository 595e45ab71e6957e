#include "backends/placement/placement.h"

#include "backends/cpu/cpu_backend.h"
#include "backends/placement/fitting.h"
#include "backends/placement/self_check.h"
#include "os/machine.h"

namespace isobit {
namespace {

PlacedProgram place_on(const Backend& backend, const Graph& graph, const EngineOptions& options,
                       Limits limits) {
  const ScheduleOptions& schedule = options.schedule;
  const int all_layers = graph.layer_count();
  limits = backend.narrow(graph, schedule, limits);
  if (!backend.estimate(graph, options.function, limits)) {
    return load_stretches(graph, {{{&backend, all_layers}}}, options.function,
                          fit_host(backend, graph, options, limits, memory_left()));
  }
  const auto cpu = make_cpu_backend(schedule.isa, schedule.threads);
  if (schedule.gpu_layers == 0) return place_on(*cpu, graph, options, limits);

  if (backend.exact()) run_self_check(backend, graph, options.function);
  const DeviceFit fit = fit_device(backend, graph, options, limits);
  std::vector<Stretch> stretches;
  if (fit.layers < all_layers) stretches.push_back({cpu.get(), all_layers - fit.layers});
  stretches.push_back({&backend, fit.layers, schedule.cpu_moe ? cpu.get() : nullptr});
  if (fit.borrows_experts) {
    if (backend.exact()) check_borrowing(backend, *cpu, graph, options.function);
    stretches.back().loan = {schedule.threads > 0 ? schedule.threads : usable_cores()};
  }
  return load_stretches(graph, stretches, options.function, fit.limits);
}

}  // namespace

PlacedProgram place(const Graph& graph, const EngineOptions& options, const Limits& limits,
                    std::span<const Provider> table) {
  PlacedProgram placed{};
  use_backend(options.schedule, table, [&](std::unique_ptr<Backend> backend) {
    placed = place_on(*backend, graph, options, limits);
  });
  return placed;
}

}  // namespace isobit
