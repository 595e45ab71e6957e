#pragma once

// Which devices a schedule may get.

#include "backends/gpu/vulkan/device.h"
#include "backends/interface/backend.h"

namespace isobit::gpu::vulkan {

enum class Claim { none, if_faster_than_cpu, outright };

Claim claim_of(const Device& device, const ScheduleOptions& schedule);

// What a few matmuls take for a prompt of 512 tokens and a reply of 128. It times only some steps.
double trial_seconds(const Backend& backend);

}  // namespace isobit::gpu::vulkan
