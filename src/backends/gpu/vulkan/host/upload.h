#pragma once

#include "backends/gpu/plan/buffers.h"

namespace isobit::gpu::vulkan {

class Gpu;

// Fills the constants and the matrices, and waits. The host's threads encode and pack some rows
// while the device fetches those before. The file's pages are freed as they go, so no weight is
// held twice.
void upload(const Graph& graph, const Buffers& buffers, Gpu& gpu);

}  // namespace isobit::gpu::vulkan
