#pragma once

// What shaders/weights.glsl needs to know of a quantized format.

#include "backends/gpu/vulkan/recorder.h"
#include "formats/tensor_type.h"

namespace isobit::gpu::vulkan {

// Specialization constants 0 to 15, and then `more`. A float format gets the defaults.
std::vector<Constant> weight_constants(TensorType type, std::initializer_list<Constant> more = {});

// Of its levels or its codebook; null if it has neither.
Address weight_tables(Recorder& recorder, TensorType type);

}  // namespace isobit::gpu::vulkan
