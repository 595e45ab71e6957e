#include "backends/gpu/vulkan/host/pipelines.h"

#include <algorithm>

#include "backends/gpu/vulkan/float_modes.h"
#include "backends/gpu/vulkan/shaders.h"
#include "base/escape.h"
#include "base/log.h"
#include "base/parallel_failures.h"
#include "os/machine.h"

namespace isobit::gpu::vulkan {
namespace {

constexpr uint32_t kFirstDeviceConstant = 100;

std::vector<FloatModes> float_modes_of(const Card& card) {
  const vk::PhysicalDeviceVulkan12Properties& has = card.properties12;
  return {
      {16, bool(has.shaderDenormPreserveFloat16), bool(has.shaderSignedZeroInfNanPreserveFloat16),
       bool(has.shaderRoundingModeRTEFloat16)},
      {32, bool(has.shaderDenormPreserveFloat32), bool(has.shaderSignedZeroInfNanPreserveFloat32),
       bool(has.shaderRoundingModeRTEFloat32)},
      {64, bool(has.shaderDenormPreserveFloat64), bool(has.shaderSignedZeroInfNanPreserveFloat64),
       bool(has.shaderRoundingModeRTEFloat64)}};
}

std::span<const uint32_t> shader_named(std::string_view name) {
  const auto found = std::ranges::find(shaders(), name, &Shader::name);
  if (found == shaders().end()) fail("this build has no shader ", name);
  return found->words;
}

// A driver trusts what it is given, so this has all that it might depend on.
std::string cache_version(const Card& card) {
  static const uint64_t sources = [] {
    uint64_t sum = 0;
    for (const Shader& shader : shaders())
      sum += checksum(
          {reinterpret_cast<const uint8_t*>(shader.words.data()), shader.words.size_bytes()});
    return sum;
  }();
  const vk::PhysicalDeviceProperties& of = card.properties;
  std::string version = concat("Vulkan pipelines 1, shaders ", sources, ", device ", of.vendorID,
                               ' ', of.deviceID, ", driver ", of.driverVersion, ' ');
  for (const uint8_t byte : of.pipelineCacheUUID) version += hex_digits(byte, 2);
  return version;
}

}  // namespace

Pipelines::Pipelines(const Card& card, vk::Device device) : card_(card), device_(device) {
  const vk::DescriptorSetLayoutBinding binding = {
      .descriptorType = vk::DescriptorType::eUniformBufferDynamic,
      .descriptorCount = 1,
      .stageFlags = vk::ShaderStageFlagBits::eCompute};
  set_layout_ = device.createDescriptorSetLayoutUnique({.bindingCount = 1, .pBindings = &binding});
  layout_ = device.createPipelineLayoutUnique({.setLayoutCount = 1, .pSetLayouts = &*set_layout_});
  cache_ = device.createPipelineCacheUnique({});
}

void Pipelines::keep_in(const WeightLoader& loader) {
  const std::lock_guard lock(mutex_);
  const std::optional<CacheIndex> index = loader.entry_for(cache_version(card_), {});
  if (kept_ || !index) return;
  kept_ = {loader.folder(), *index, 0};
  const std::shared_ptr<const MappedFile> file = kept_->folder.find(index->key);
  if (!file) return;
  const vk::UniquePipelineCache stored = device_.createPipelineCacheUnique(
      {.initialDataSize = file->bytes().size(), .pInitialData = file->bytes().data()});
  device_.mergePipelineCaches(*cache_, *stored);
  kept_->bytes = file->bytes().size();
}

// At once, since a process may never end in good order.
void Pipelines::save() {
  size_t bytes = 0;
  if (!kept_ || device_.getPipelineCacheData(*cache_, &bytes, nullptr) != vk::Result::eSuccess ||
      bytes <= kept_->bytes)
    return;
  try {
    kept_->folder.store(kept_->index, device_.getPipelineCacheData(*cache_));
    kept_->bytes = bytes;
  } catch (const std::exception& error) {
    log_line("the Vulkan pipelines were not cached: ", error.what());
    kept_->bytes = SIZE_MAX;
  }
}

vk::UniquePipeline Pipelines::make(const Key& key) const {
  const std::vector<uint32_t> words =
      with_float_modes(shader_named(key.shader), float_modes_of(card_));
  const vk::UniqueShaderModule module = device_.createShaderModuleUnique(
      {.codeSize = std::span(words).size_bytes(), .pCode = words.data()});

  std::vector<uint32_t> values;
  std::vector<vk::SpecializationMapEntry> entries;
  uint32_t id = 0;
  const auto specialize = [&](uint32_t value) {
    entries.push_back({id++, static_cast<uint32_t>(std::span(values).size_bytes()), sizeof value});
    values.push_back(value);
  };
  for (const Constant constant : key.constants) specialize(constant.bits);
  id = kFirstDeviceConstant;
  specialize(key.subgroup_size);
  std::ranges::for_each(key.arithmetic, specialize);
  const vk::SpecializationInfo constants = {static_cast<uint32_t>(entries.size()), entries.data(),
                                            std::span(values).size_bytes(), values.data()};

  const vk::PipelineShaderStageRequiredSubgroupSizeCreateInfo subgroup = {
      .requiredSubgroupSize = static_cast<uint32_t>(key.subgroup_size)};
  const vk::ComputePipelineCreateInfo info = {
      .flags = vk::PipelineCreateFlagBits::eDispatchBase,
      .stage = {.pNext = card_.chooses_subgroup_size ? &subgroup : nullptr,
                .stage = vk::ShaderStageFlagBits::eCompute,
                .module = *module,
                .pName = "main",
                .pSpecializationInfo = &constants},
      .layout = *layout_};
  return attempt(concat("compiling the shader ", key.shader).c_str(),
                 [&] { return device_.createComputePipelineUnique(*cache_, info).value; });
}

std::vector<vk::Pipeline> Pipelines::get(std::span<const Recorder::Entry> entries) {
  const std::lock_guard lock(mutex_);
  std::vector<decltype(made_)::iterator> wanted;
  std::vector<decltype(made_)::iterator> missing;
  for (const Dispatch& each : entries) {
    const Key key = {each.shader, each.constants, each.subgroup_size, card_.device.arithmetic};
    const auto slot = wanted.emplace_back(made_.try_emplace(key).first);
    if (!slot->second && std::ranges::find(missing, slot) == missing.end()) missing.push_back(slot);
  }
  if (const int count = static_cast<int>(missing.size()); count > 0) {
    ThreadPool pool(std::min(count, usable_cores()));
    for_each_or_throw(pool, count,
                      [&](int item) { missing[item]->second = make(missing[item]->first); });
    save();
  }
  std::vector<vk::Pipeline> pipelines;
  pipelines.reserve(wanted.size());
  for (const auto slot : wanted) pipelines.push_back(*slot->second);
  return pipelines;
}

}  // namespace isobit::gpu::vulkan
