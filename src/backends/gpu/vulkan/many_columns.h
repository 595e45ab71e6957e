#pragma once

#include "backends/gpu/vulkan/calls.h"

namespace isobit::gpu::vulkan {

// For plain rows, or for padded groups of pairs. It gates too, if `call` says so.
void record_many_columns(Recorder& recorder, const MatMulArgs& call);

}  // namespace isobit::gpu::vulkan
