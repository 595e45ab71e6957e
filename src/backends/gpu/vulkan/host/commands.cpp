#include "backends/gpu/vulkan/host/commands.h"

#include <utility>

#include "backends/gpu/vulkan/submissions.h"
#include "base/stopwatch.h"

namespace isobit::gpu::vulkan {
namespace {

using Stage = vk::PipelineStageFlagBits;
using Access = vk::AccessFlagBits;

// The most that any device asks of a uniform buffer's offset.
constexpr size_t kArgumentAlignment = 256;

void await_shaders(vk::CommandBuffer commands) {
  const vk::MemoryBarrier writes = {.srcAccessMask = Access::eShaderWrite,
                                    .dstAccessMask = Access::eShaderRead | Access::eShaderWrite};
  commands.pipelineBarrier(Stage::eComputeShader, Stage::eComputeShader, {}, writes, {}, {});
}

// Every command buffer ends with this, so none needs to start with it.
void await_all(vk::CommandBuffer commands) {
  const vk::MemoryBarrier writes = {.srcAccessMask = Access::eShaderWrite | Access::eTransferWrite,
                                    .dstAccessMask = Access::eShaderRead | Access::eShaderWrite |
                                                     Access::eUniformRead | Access::eTransferRead |
                                                     Access::eTransferWrite | Access::eHostRead};
  const auto work = Stage::eComputeShader | Stage::eTransfer;
  commands.pipelineBarrier(work, work | Stage::eHost, {}, writes, {}, {});
}

vk::UniqueCommandPool make_pool(const Gpu& gpu) {
  return gpu.handle().createCommandPoolUnique({.queueFamilyIndex = gpu.card().queue_family});
}

vk::CommandBuffer make_commands(const Gpu& gpu, vk::CommandPool pool) {
  return gpu.handle().allocateCommandBuffers({.commandPool = pool, .commandBufferCount = 1})[0];
}

// Where each entry's arguments start, and then where the last one's descriptor ends.
std::vector<uint32_t> argument_offsets(const Recorder& recorder) {
  std::vector<uint32_t> offsets = {0};
  for (const Recorder::Entry& entry : recorder.entries())
    offsets.push_back(offsets.back() + round_up(entry.arguments.size(), kArgumentAlignment));
  offsets.back() += Recorder::kMostArgumentBytes;
  return offsets;
}

void require_grid_fits(const Dispatch& dispatch, const Card& card) {
  const auto& most = card.properties.limits.maxComputeWorkGroupCount;
  const auto [x, y, z] = dispatch.groups;
  if (std::cmp_greater(x, most[0]) || std::cmp_greater(y, most[1]) ||
      std::cmp_greater(z, most[2])) {
    fail("the shader ", dispatch.shader, " needs ", x, " by ", y, " by ", z,
         " workgroups, which is more than ", card.device.name, " allows");
  }
}

}  // namespace

Stream::Stream(Gpu& gpu)
    : gpu_(gpu), pool_(make_pool(gpu)), fence_(gpu.handle().createFenceUnique({})) {}

vk::CommandBuffer Stream::transfers() {
  if (!is_transferring_) {
    if (used_ == for_transfers_.size()) for_transfers_.push_back(make_commands(gpu_, *pool_));
    unsubmitted_.push_back(for_transfers_[used_++]);
    unsubmitted_.back().begin({.flags = vk::CommandBufferUsageFlagBits::eOneTimeSubmit});
    is_transferring_ = true;
  }
  return unsubmitted_.back();
}

void Stream::end_transfers() {
  if (!std::exchange(is_transferring_, false)) return;
  await_all(unsubmitted_.back());
  unsubmitted_.back().end();
}

void Stream::copy(void* to, const void* from, size_t bytes) {
  if (is_transferring_) await_all(transfers());
  copy_pieces(to, from, {{.size = bytes}});
}

void Stream::copy_pieces(void* to, const void* from, std::vector<vk::BufferCopy> pieces) {
  const Allocator::Place source = gpu_.allocator().find(from);
  const Allocator::Place target = gpu_.allocator().find(to);
  for (vk::BufferCopy& piece : pieces) {
    piece.srcOffset += source.offset;
    piece.dstOffset += target.offset;
  }
  transfers().copyBuffer(source.buffer, target.buffer, pieces);
}

void Stream::send(void* to, const void* from, size_t bytes) {
  constexpr size_t kMostInCommand = 65536;
  for (size_t done = 0; done < bytes; done += kMostInCommand) {
    const Allocator::Place target = gpu_.allocator().find(to);
    transfers().updateBuffer(target.buffer, target.offset + done,
                             std::min(kMostInCommand, bytes - done),
                             static_cast<const std::byte*>(from) + done);
  }
}

void Stream::clear(void* to, size_t bytes) {
  const Allocator::Place target = gpu_.allocator().find(to);
  transfers().fillBuffer(target.buffer, target.offset, bytes, 0);
}

void Stream::play(const Recording& recording) {
  end_transfers();
  for (const vk::CommandBuffer commands : recording.submissions()) {
    if (has_dispatches_) submit({});
    unsubmitted_.push_back(commands);
    has_dispatches_ = true;
  }
}

void Stream::submit(vk::Fence fence) {
  is_running_ = true;
  gpu_.submit(unsubmitted_, fence);
  unsubmitted_.clear();
  has_dispatches_ = false;
}

void Stream::start() {
  end_transfers();
  if (unsubmitted_.empty()) return;
  submit(*fence_);
  is_started_ = true;
}

void Stream::await() {
  // A thread that sleeps wakes late. Only a discrete card does not share the processor's power.
  constexpr double kMostPollingSeconds = 0.02;
  start();
  if (!is_started_) return;
  const vk::Device device = gpu_.handle();
  if (gpu_.card().device.kind == Device::Kind::discrete) {
    for (const Stopwatch polling; polling.seconds() < kMostPollingSeconds;) {
      if (device.getFenceStatus(*fence_) == vk::Result::eSuccess) break;
    }
  }
  static_cast<void>(device.waitForFences(*fence_, VK_TRUE, UINT64_MAX));
  is_running_ = is_started_ = false;
  device.resetFences(*fence_);
  if (std::exchange(used_, 0) > 0) device.resetCommandPool(*pool_);
}

void Stream::abandon() {
  if (is_running_) gpu_.drain();
  VULKAN_HPP_DEFAULT_DISPATCHER.vkResetCommandPool(gpu_.handle(), *pool_, 0);
  const VkFence fence = *fence_;
  VULKAN_HPP_DEFAULT_DISPATCHER.vkResetFences(gpu_.handle(), 1, &fence);
  unsubmitted_.clear();
  used_ = 0;
  is_transferring_ = has_dispatches_ = is_running_ = is_started_ = false;
}

Recording::Recording(Stream& stream, const Recorder& recorder)
    : arguments_(
          stream.gpu().allocator().allocate(argument_offsets(recorder).back(), Reach::device)),
      pool_(make_pool(stream.gpu())) {
  Gpu& gpu = stream.gpu();
  const vk::Device device = gpu.handle();
  const std::span entries = recorder.entries();
  const std::vector<uint32_t> offsets = argument_offsets(recorder);
  std::vector<std::byte> arguments(offsets.back());
  for (size_t index = 0; index < entries.size(); ++index) {
    require_grid_fits(entries[index], gpu.card());
    std::ranges::copy(entries[index].arguments, arguments.begin() + offsets[index]);
  }
  const std::vector<vk::Pipeline> pipelines = gpu.pipelines().get(entries);

  constexpr auto kType = vk::DescriptorType::eUniformBufferDynamic;
  const vk::DescriptorPoolSize one = {kType, 1};
  descriptors_ =
      device.createDescriptorPoolUnique({.maxSets = 1, .poolSizeCount = 1, .pPoolSizes = &one});
  const vk::DescriptorSetLayout layout = gpu.pipelines().set_layout();
  const vk::DescriptorSet set = device.allocateDescriptorSets(
      {.descriptorPool = *descriptors_, .descriptorSetCount = 1, .pSetLayouts = &layout})[0];
  const vk::DescriptorBufferInfo buffer = {gpu.allocator().find(arguments_.start()).buffer, 0,
                                           Recorder::kMostArgumentBytes};
  device.updateDescriptorSets(
      vk::WriteDescriptorSet{
          .dstSet = set, .descriptorCount = 1, .descriptorType = kType, .pBufferInfo = &buffer},
      {});

  constexpr auto kCompute = vk::PipelineBindPoint::eCompute;
  for (const Submission& parts : cut_into_submissions(entries, gpu.card().most_work)) {
    const vk::CommandBuffer commands = submissions_.emplace_back(make_commands(gpu, *pool_));
    commands.begin(vk::CommandBufferBeginInfo{});
    for (const DispatchPart& part : parts) {
      const auto& [entry, first, count, work] = part;
      if (&part != &parts.front() && !entries[entry].independent) await_shaders(commands);
      commands.bindPipeline(kCompute, pipelines[entry]);
      commands.bindDescriptorSets(kCompute, gpu.pipelines().layout(), 0, set, offsets[entry]);
      commands.dispatchBase(first[0], first[1], first[2], count[0], count[1], count[2]);
    }
    await_all(commands);
    commands.end();
  }
  stream.run([&] { stream.send(arguments_.start(), arguments.data(), arguments.size()); });
}

}  // namespace isobit::gpu::vulkan
