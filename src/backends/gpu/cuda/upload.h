#pragma once

#include "backends/gpu/cuda/kernels.h"
#include "backends/gpu/plan/buffers.h"

namespace isobit::gpu {

// Copies in, requantizes and packs what does not change, and waits for it.
void upload(const Graph& graph, const Buffers& buffers, const Queue& queue);

}  // namespace isobit::gpu
