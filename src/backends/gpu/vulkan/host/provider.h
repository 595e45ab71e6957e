#pragma once

#include "backends/interface/provider.h"

namespace isobit::gpu::vulkan {

Provider provider();

}  // namespace isobit::gpu::vulkan
