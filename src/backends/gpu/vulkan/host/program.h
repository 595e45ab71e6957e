#pragma once

#include "backends/interface/backend.h"

namespace isobit::gpu::vulkan {

class Gpu;

// The allocations that make_program would make on the device.
std::vector<size_t> program_blocks(const Graph& graph, const FunctionOptions& function,
                                   const Limits& limits, Gpu& gpu);

std::unique_ptr<Program> make_program(Graph graph, const FunctionOptions& function,
                                      const Limits& limits, const std::shared_ptr<Gpu>& gpu);

}  // namespace isobit::gpu::vulkan
