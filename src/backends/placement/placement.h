#pragma once

#include "backends/placement/host_experts.h"
#include "backends/providers/registry.h"
#include "isobit/engine.h"

namespace isobit {

// The next `layers` layers, and where they go.
struct Stretch {
  const Backend* backend;
  int layers;
  const Backend* experts = nullptr;       // where their experts go, if not with them
  std::optional<HostExperts::Loan> loan;  // of those, back to `backend`
};

struct PlacedProgram {
  std::unique_ptr<Program> program;
  Limits limits;  // the context and the sequences may have shrunk to fit
  std::string backend;
  std::string device;
  bool exact;
  std::vector<Placement> placement;
};

// Loads a graph just as the list says.
PlacedProgram load_stretches(const Graph& graph, std::span<const Stretch> stretches,
                             const FunctionOptions& function, const Limits& limits);

// Loads a graph as the options ask. The number of recurrent or windowed states shrinks to fit, as
// does the context unless it was given. Only then do layers leave a backend with memory of its own
// for the CPU. A device that cannot hold one, fails the self-check or fails to load is an error if
// the options asked for it. Otherwise the next takes over, with a line in the log.
PlacedProgram place(const Graph& graph, const EngineOptions& options, const Limits& limits,
                    std::span<const Provider> table = providers());

}  // namespace isobit
