#pragma once

#include <span>

#include "backends/cpu/logit_kernels.h"
#include "isobit/token.h"

namespace isobit::cpu {

// Every token that min-p keeps has a logit above this.
float min_p_floor(float top_logit, float min_p);

// A draw with no top-k. It lists no candidates: it finds the token that would win, and then asks
// whether top-p and min-p keep it. `top` is the best token's rank key.
Token draw_from_whole_row(std::span<const float> logits, uint64_t top, const DrawSettings& settings,
                          const LogitKernels& kernels);

}  // namespace isobit::cpu
