#pragma once

#include "backends/gpu/cuda/kernels.h"
#include "backends/gpu/plan/logprobs.h"

namespace isobit::gpu {

void compute_logprobs(const Queue& queue, const LogprobArgs& args);

}  // namespace isobit::gpu
