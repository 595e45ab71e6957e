#pragma once

#include <span>
#include <vector>

#include "backends/cpu/sampler.h"
#include "graph/batch.h"
#include "isobit/engine.h"

namespace isobit {

// Throws, naming the option and its range.
void validate(const SamplingOptions& options, int vocabulary);

// The draw of the token after `context`, whose first `prompt_length` were not generated. The result
// points into `adjustments`.
Draw prepare_draw(const SamplingOptions& options, std::span<const Token> context,
                  size_t prompt_length, std::vector<Adjustment>& adjustments);

}  // namespace isobit
