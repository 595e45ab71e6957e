#pragma once

#include <map>
#include <mutex>

#include "backends/gpu/vulkan/host/cards.h"
#include "backends/gpu/vulkan/recorder.h"

namespace isobit::gpu::vulkan {

// A device's pipelines, each made when it is first needed. Any thread may use it.
class Pipelines {
 public:
  Pipelines(const Card& card, vk::Device device);

  // The one descriptor is a uniform buffer with a dynamic offset.
  vk::DescriptorSetLayout set_layout() const { return *set_layout_; }
  vk::PipelineLayout layout() const { return *layout_; }

  // One for each entry. Those that are new are made in parallel.
  std::vector<vk::Pipeline> get(std::span<const Recorder::Entry> entries);

 private:
  struct Key {
    auto operator<=>(const Key&) const = default;

    std::string_view shader;
    std::vector<Constant> constants;
    int subgroup_size;
    std::vector<uint32_t> arithmetic;
  };

  vk::UniquePipeline make(const Key& key) const;

  const Card& card_;
  vk::Device device_;
  vk::UniqueDescriptorSetLayout set_layout_;
  vk::UniquePipelineLayout layout_;
  vk::UniquePipelineCache cache_;
  std::map<Key, vk::UniquePipeline> made_;
  std::mutex mutex_;
};

}  // namespace isobit::gpu::vulkan
