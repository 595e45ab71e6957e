#pragma once

#include "backends/gpu/vulkan/recorder.h"

namespace isobit::gpu::vulkan {

// Records, for steps of every kind, layers of real widths in every format and the op suite's cases
// that depend on no format. They have no weights or memory, so they cannot be run. Unless
// `all`, most formats get only a dense layer, 8-bit activations and three sizes of step.
void record_model_steps(Recorder& recorder, bool all);

}  // namespace isobit::gpu::vulkan
