#pragma once

#include "backends/gpu/vulkan/calls.h"

namespace isobit::gpu::vulkan {

// From a table of r8 or q16.
void embed_long_rows(Recorder& recorder, const call::Embed& call);

}  // namespace isobit::gpu::vulkan
