#pragma once

#include "graph/graph.h"
#include "isobit/options.h"

namespace isobit::reference {

// y = x times the weight's transpose, for `tokens` rows.
void matmul(const Weight& weight, ActivationWidth width, const float* x, int tokens, float* y);

}  // namespace isobit::reference
