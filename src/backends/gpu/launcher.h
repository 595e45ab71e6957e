#pragma once

#include "backends/gpu/buffers.h"
#include "backends/gpu/step_writer.h"

namespace isobit::gpu {

// Throws, naming the op, if no kernel here can run it.
void require_supported(const Graph& graph);

// Queues the kernels for one step of a bucket, fusing neighbouring nodes by their pattern. An
// output is always written as floats, but it changes no fusion.
void launch_step(const Queue& queue, const Graph& graph, const Buffers& buffers,
                 const Bucket& bucket, DrawOutcome* outcomes);

}  // namespace isobit::gpu
