#pragma once

#include "backends/gpu/vulkan/recorder.h"

namespace isobit::gpu::vulkan {

// Records, for steps of every kind, layers of real widths in every format and the op suite's cases
// that depend on no format. They have no weights or memory, so they cannot be run.
void record_model_steps(Recorder& recorder);

}  // namespace isobit::gpu::vulkan
