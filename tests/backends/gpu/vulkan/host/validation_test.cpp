// The control of scripts/test-vulkan, which runs it to see that the validation layers are watching.

#include "backends/gpu/vulkan/host/gpu.h"
#include "support/testing.h"

namespace isobit::gpu::vulkan {
namespace {

TEST(VulkanValidation, DISABLED_StopsABufferOfNoBytes) {
  const std::shared_ptr<Gpu> gpu = Gpu::open(find_cards().found.at(0));
  const vk::BufferCreateInfo empty = {.size = 0, .usage = vk::BufferUsageFlagBits::eTransferDst};
  EXPECT_ANY_THROW(static_cast<void>(gpu->handle().createBufferUnique(empty)));
}

}  // namespace
}  // namespace isobit::gpu::vulkan
