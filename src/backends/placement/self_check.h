#pragma once

#include "backends/interface/backend.h"

namespace isobit {

// Runs a miniature of `model` in steps of each size that has its own kernels, and throws unless
// every node gives the reference backend's bytes and the device draws as the host would.
void run_self_check(const Backend& backend, const Graph& model, const FunctionOptions& function);
// The same for a device that will borrow the model's experts from `host`.
void check_borrowing(const Backend& backend, const Backend& host, const Graph& model,
                     const FunctionOptions& function);

}  // namespace isobit
