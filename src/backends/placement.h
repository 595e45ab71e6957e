#pragma once

#include "graph/backend.h"
#include "isobit/engine.h"

namespace isobit {

struct PlacedProgram {
  std::unique_ptr<Program> program;
  Limits limits;  // the context may have shrunk to fit
  std::string backend;
  std::string device;
  bool exact;
  std::vector<Placement> placement;
};

// Loads a graph as the options ask. On a backend with memory of its own, the context and the number
// of layers shrink to fit unless they were given, and the CPU takes the layers left over. What
// cannot fit, or a device that fails the self-check, is refused before anything is allocated.
PlacedProgram place(Graph graph, const EngineOptions& options, const Limits& limits);
PlacedProgram place(Graph graph, const EngineOptions& options, Limits limits,
                    const Backend& backend);

}  // namespace isobit
