#pragma once

// How a program's limits follow the memory that there is.

#include "backends/interface/backend.h"

namespace isobit {

// For a backend in the host's memory, where `left` bytes must hold the weights too.
Limits fit_host(const Backend& backend, const Graph& graph, const EngineOptions& options,
                const Limits& wanted, uint64_t left);

struct DeviceFit {
  int layers;  // the last so many
  Limits limits;
  bool borrows_experts;  // whether there is room for that: see LentExperts
};

// For a backend with memory of its own. Throws if it cannot hold what the options insist on.
DeviceFit fit_device(const Backend& backend, const Graph& graph, const EngineOptions& options,
                     const Limits& wanted);

}  // namespace isobit
