#pragma once

#include "graph/graph.h"

namespace isobit::reference {

// Each takes one token, and updates the sequence's state.

void convolve(const op::Convolve& op, const Node& node, const float* x, float* state, float* out);
void delta_net(const op::DeltaNet& op, const Node& node, const float* qkv, const float* alpha,
               const float* beta, float* state, float* out);

}  // namespace isobit::reference
