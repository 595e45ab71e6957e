#pragma once

// Which format each weight is computed in.

#include "graph/graph.h"
#include "isobit/options.h"

namespace isobit {

// `function`, with `requant` set if it was empty and the model is a float file: to q16, or with
// 16-bit activations to none, since those are for computing the file's own function.
FunctionOptions with_default_requant(const Graph& graph, FunctionOptions function, int vocabulary);

// Gives weights the types that --requant and --embd ask for, and returns the function with its
// default. No data is read yet.
FunctionOptions choose_weight_types(Graph& graph, const FunctionOptions& given, int vocabulary);

}  // namespace isobit
