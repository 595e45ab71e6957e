#pragma once

#include "backends/interface/provider.h"

namespace isobit::gpu::vulkan {

// It lists only discrete cards.
Provider provider();

// The integrated and software devices, which may be slower than the CPU.
Devices lesser_devices();

}  // namespace isobit::gpu::vulkan
