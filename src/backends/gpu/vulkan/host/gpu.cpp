#include "backends/gpu/vulkan/host/gpu.h"

#include "backends/gpu/vulkan/calls.h"
#include "backends/gpu/vulkan/host/commands.h"

namespace isobit::gpu::vulkan {

std::shared_ptr<Gpu> Gpu::open(const Card& card) {
  static std::mutex mutex;
  static std::map<int, std::weak_ptr<Gpu>> opened;
  const std::lock_guard lock(mutex);
  std::shared_ptr<Gpu> gpu = opened[card.index].lock();
  if (!gpu || gpu->is_lost_)
    gpu = attempt("starting the device", [&] { return std::make_shared<Gpu>(card); });
  opened[card.index] = gpu;
  return gpu;
}

Gpu::Gpu(Card card)
    : card_(std::move(card)),
      device_(start(card_)),
      queue_(device_->getQueue(card_.queue_family, 0)),
      allocator_(card_, *device_),
      pipelines_(card_, *device_) {}

void Gpu::probe() {
  const std::lock_guard lock(probe_mutex_);
  if (!card_.device.arithmetic.empty()) return;
  card_.device.arithmetic = probe_arithmetic(card_.device, std::bind_front(&Gpu::run_once, this));
}

void Gpu::run_once(std::span<std::byte> data,
                   const std::function<void(Recorder&, Address)>& record) {
  const Block block = allocator_.allocate(data.size(), Reach::host);
  std::byte* mapped = allocator_.find(block.start()).mapped;
  std::ranges::copy(data, mapped);
  Recorder dispatches = recorder();
  record(dispatches, block.start());
  Stream stream(*this);
  const Recording recording(stream, dispatches);
  stream.run([&] { stream.play(recording); });
  std::copy_n(mapped, data.size(), data.begin());
}

Recorder Gpu::recorder() {
  return {card_.device, [this](Recorder::Bytes bytes) { return place_table(bytes); }};
}

void Gpu::submit(std::span<const vk::CommandBuffer> commands, vk::Fence fence) {
  const std::lock_guard lock(queue_mutex_);
  queue_.submit(vk::SubmitInfo{.commandBufferCount = static_cast<uint32_t>(commands.size()),
                               .pCommandBuffers = commands.data()},
                fence);
}

void Gpu::drain() {
  const std::lock_guard lock(queue_mutex_);
  if (VULKAN_HPP_DEFAULT_DISPATCHER.vkQueueWaitIdle(queue_) != VK_SUCCESS) is_lost_ = true;
}

Address Gpu::place_table(Recorder::Bytes bytes) {
  const std::lock_guard lock(tables_mutex_);
  std::vector<std::byte> key(bytes.begin(), bytes.end());
  if (const auto found = tables_.find(key); found != tables_.end()) return found->second.start();
  std::vector<std::byte> whole_words = key;
  whole_words.resize(round_up(key.size(), sizeof(uint32_t)));
  Block block = allocator_.allocate(whole_words.size(), Reach::device);
  Stream stream(*this);
  stream.run([&] { stream.send(block.start(), whole_words.data(), whole_words.size()); });
  return tables_.emplace(std::move(key), std::move(block)).first->second.start();
}

}  // namespace isobit::gpu::vulkan
