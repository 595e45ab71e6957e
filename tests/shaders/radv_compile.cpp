// Compiles pipelines for RADV's stand-in device, and fails if one spills its vector registers. See
// scripts/radv-compile.

#include <iostream>
#include <map>

#include "backends/gpu/vulkan/arithmetic_probe.h"
#include "backends/gpu/vulkan/host/pipelines.h"
#include "model_steps.h"

namespace isobit::gpu::vulkan {
namespace {

using Statistics = std::map<std::string, uint64_t>;

// The product does not ask for the extension that has the statistics.
vk::UniqueDevice start_with_statistics(const Card& card) {
  static const PFN_vkCreateDevice create = VULKAN_HPP_DEFAULT_DISPATCHER.vkCreateDevice;
  VULKAN_HPP_DEFAULT_DISPATCHER.vkCreateDevice = [](VkPhysicalDevice handle,
                                                    const VkDeviceCreateInfo* asked,
                                                    const VkAllocationCallbacks*, VkDevice* made) {
    std::vector<const char*> names(asked->ppEnabledExtensionNames,
                                   asked->ppEnabledExtensionNames + asked->enabledExtensionCount);
    names.push_back(VK_KHR_PIPELINE_EXECUTABLE_PROPERTIES_EXTENSION_NAME);
    VkDeviceCreateInfo info = *asked;
    info.enabledExtensionCount = names.size();
    info.ppEnabledExtensionNames = names.data();
    return create(handle, &info, nullptr, made);
  };
  return start(card);
}

Statistics statistics_of(vk::Device device, vk::Pipeline pipeline) {
  Statistics found;
  for (const auto& each : device.getPipelineExecutableStatisticsKHR({.pipeline = pipeline}))
    found[each.name.data()] = each.value.u64;
  return found;
}

// An array that is indexed at run time lies in scratch memory too.
bool spills(const Statistics& statistics) {
  return statistics.at("Spilled VGPRs") + statistics.at("Scratch size") > 0;
}

std::string name_of(const Dispatch& dispatch) {
  std::string name(dispatch.shader);
  for (const Constant& constant : dispatch.constants) name += concat(' ', constant.bits);
  return name;
}

int check(bool all, std::string_view wanted) {
  Cards cards = find_cards();
  if (cards.found.empty()) fail(cards.problem);
  Card& card = cards.found[0];
  if (!card.problem.empty()) fail(card.device.name, ' ', card.problem);
  // What cannot be measured without a card.
  card.device.arithmetic = {kAllArithmeticBits};
  card.device.compute_units = 60;
  const vk::UniqueDevice device = start_with_statistics(card);
  Pipelines pipelines(card, *device);

  // Each of 64 invocations has 256 sums.
  const Recorder::Entry planted = {{.shader = "multiply_long_dots",
                                    .constants = {64, false, false, 128, 128, 8, 16},
                                    .subgroup_size = card.device.subgroup_size}};
  if (!spills(statistics_of(*device, pipelines.get({&planted, 1})[0])))
    fail("a planted spill was not seen");

  Recorder recorder(card.device, [](Recorder::Bytes bytes) { return Address(bytes.data()); });
  record_model_steps(recorder, all);
  std::map<std::string, Recorder::Entry> by_name;
  for (const Recorder::Entry& entry : recorder.entries()) by_name.emplace(name_of(entry), entry);
  std::vector<Recorder::Entry> entries;
  for (const auto& [name, entry] : by_name) {
    if (name.find(wanted) != std::string::npos) entries.push_back(entry);
  }
  if (entries.empty()) fail("no pipeline is named ", wanted);
  std::cerr << card.device.name << ": " << entries.size() << " pipelines\n";

  const std::vector<vk::Pipeline> made = pipelines.get(entries);
  int faults = 0;
  for (size_t i = 0; i < made.size(); ++i) {
    const Statistics statistics = statistics_of(*device, made[i]);
    std::string line = name_of(entries[i]);
    for (const char* key : {"VGPRs", "Subgroups per SIMD", "LDS size", "Code size", "Spilled SGPRs",
                            "Spilled VGPRs", "Scratch size"})
      line += concat(" | ", key, ' ', statistics.at(key));
    std::cout << line << '\n';
    if (!spills(statistics)) continue;
    std::cerr << "spills: " << line << '\n';
    ++faults;
  }
  return faults > 0 ? 1 : 0;
}

}  // namespace
}  // namespace isobit::gpu::vulkan

int main(int argc, char** argv) try {
  return isobit::gpu::vulkan::check(argc > 1, argc > 1 ? argv[1] : "");
} catch (const std::exception& error) {
  std::cerr << "radv_compile: " << error.what() << '\n';
  return 1;
}
