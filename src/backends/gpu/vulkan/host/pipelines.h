#pragma once

#include <map>
#include <mutex>

#include "backends/gpu/vulkan/host/cards.h"
#include "backends/gpu/vulkan/recorder.h"
#include "weights/weight_loader.h"

namespace isobit::gpu::vulkan {

// A device's pipelines, each made when it is first needed. Any thread may use it.
class Pipelines {
 public:
  Pipelines(const Card& card, vk::Device device);

  // The one descriptor is a uniform buffer with a dynamic offset.
  vk::DescriptorSetLayout set_layout() const { return *set_layout_; }
  vk::PipelineLayout layout() const { return *layout_; }

  // Takes what earlier runs left in the loader's cache, if it has one, and adds to that from now
  // on.
  void keep_in(const WeightLoader& loader);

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

  struct Kept {
    CacheFolder folder;
    CacheIndex index;
    size_t bytes;
  };

  vk::UniquePipeline make(const Key& key) const;
  void save();

  const Card& card_;
  vk::Device device_;
  vk::UniqueDescriptorSetLayout set_layout_;
  vk::UniquePipelineLayout layout_;
  vk::UniquePipelineCache cache_;
  std::optional<Kept> kept_;
  std::map<Key, vk::UniquePipeline> made_;
  std::mutex mutex_;
};

}  // namespace isobit::gpu::vulkan
