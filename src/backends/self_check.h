#pragma once

#include "graph/backend.h"

namespace isobit {

// Runs one small layer, as a prefill and a decode, and throws unless every node gives the reference
// backend's bytes.
void run_self_check(const Backend& backend, const FunctionOptions& function);

}  // namespace isobit
