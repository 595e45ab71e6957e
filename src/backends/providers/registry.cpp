#include "backends/providers/registry.h"

#include <algorithm>

#include "backends/cpu/cpu_backend.h"
#include "backends/providers/module.h"
#include "backends/reference/reference_backend.h"
#include "base/log.h"
#include "os/hardware.h"

#if defined(ISOBIT_WITH_CUDA) || defined(ISOBIT_WITH_HIP)
#include "backends/gpu/cuda/cuda_backend.h"
#endif
#ifdef ISOBIT_WITH_VULKAN
#include "backends/gpu/vulkan/host/provider.h"
#endif

namespace isobit {
namespace {

using Priority = Provider::Priority;

std::string unusable(const std::string& backend) {
  return concat("the ", backend, " backend cannot be used");
}

Provider reference_provider() {
  return {"reference", Priority::never,
          [] {
            return Devices{{{"reference", "scalar", "the definition of the numerics; slow"}}};
          },
          [](const ScheduleOptions& schedule) {
            require_no_gpu_layers(schedule);
            if (schedule.device.empty() || schedule.device == "scalar")
              return make_reference_backend();
            fail("the reference backend has no device ", quote(schedule.device),
                 " (usable: scalar)");
          }};
}

std::vector<Provider> built_providers() {
  std::vector<Provider> built;
#if defined(ISOBIT_WITH_CUDA) || defined(ISOBIT_WITH_HIP)
  built.push_back(gpu::cuda_provider());
#endif
#ifdef ISOBIT_WITH_VULKAN
  built.push_back(gpu::vulkan::provider());
#endif
  built.insert(built.end(), {cpu_provider(), reference_provider()});
  return built;
}

// It tells the owner of a card why the card is idle.
Provider missing_cuda() {
  constexpr const char* kWhy = "this build was made without CUDA";
  return {"cuda", Priority::gpu,
          [=] {
            return Devices{{}, has_nvidia_card() ? kWhy : ""};
          },
          [=](const ScheduleOptions&) -> std::unique_ptr<Backend> {
            throw NoUsableDevice(kWhy, has_nvidia_card());
          }};
}

std::vector<Provider>& provider_table() {
  static std::vector<Provider> table = [] {
    std::vector<Provider> built = built_providers();
    if (built.front().name != "cuda" && built.front().name != "hip")
      built.insert(built.begin(), missing_cuda());
    return built;
  }();
  return table;
}

// Looking for these reads folders, so it waits until they are asked for.
std::vector<Provider> module_providers() {
  std::vector<Provider> found;
  for (const auto& module : find_modules()) {
    const auto find_devices = [module] {
      try {
        return Devices{load_module(module.second).list_devices()};
      } catch (const Error& error) {
        log_line(unusable(module.first), ": ", error.what());
        return Devices{};
      }
    };
    const auto make = [module](const ScheduleOptions& schedule) {
      return with_context(unusable(module.first),
                          [&] { return load_module(module.second).make(schedule); });
    };
    found.push_back({module.first, Priority::never, find_devices, make});
  }
  return found;
}

Provider provider_named(const std::string& name, std::span<const Provider> table) {
  if (const auto found = std::ranges::find(table, name, &Provider::name); found != table.end())
    return *found;
  std::string known = join(backend_names());
  for (const Provider& module : module_providers()) {
    if (module.name == name) return module;
    known += ", " + module.name;
  }
  fail("this build has no backend ", quote(name), " (known: auto, ", known, ")");
}

std::vector<Provider> candidates(const ScheduleOptions& schedule, std::span<const Provider> table) {
  if (schedule.backend != "auto") return {provider_named(schedule.backend, table)};
  const bool needs_gpu = schedule.gpu_layers > 0 || !schedule.device.empty();
  const bool needs_cpu = !needs_gpu && (schedule.gpu_layers == 0 || schedule.isa != "auto");
  std::vector<Provider> chosen;
  for (const Provider& provider : table) {
    if (provider.priority == Priority::never) continue;
    if (provider.priority == Priority::cpu ? !needs_gpu : !needs_cpu) chosen.push_back(provider);
  }
  std::ranges::stable_sort(chosen, std::greater(), &Provider::priority);
  return chosen;
}

}  // namespace

std::span<const Provider> providers() { return provider_table(); }

void register_backend(const std::string& name, BackendMaker make) {
  std::vector<Provider>& table = provider_table();
  table.insert(table.begin(), {name, Priority::never, [] { return Devices{}; }, std::move(make)});
}

std::vector<DeviceListing> list_devices() {
  std::vector<Provider> all = provider_table();
  // The reference is the slowest.
#ifdef ISOBIT_WITH_VULKAN
  all.insert(all.end() - 1, {.find_devices = gpu::vulkan::lesser_devices});
#endif
  std::ranges::move(module_providers(), std::inserter(all, all.end() - 1));
  std::vector<DeviceListing> devices;
  for (const Provider& provider : all)
    std::ranges::move(provider.find_devices().usable, std::back_inserter(devices));
  return devices;
}

std::string why_not_gpu() {
  std::string why;
  for (const Provider& provider : providers()) {
    if (provider.priority <= Priority::cpu) continue;
    const Devices devices = provider.find_devices();
    if (!devices.usable.empty()) return "";
    if (why.empty()) why = devices.problem;
  }
  return why;
}

std::vector<std::string_view> backend_names() {
  static const std::vector<Provider> built = built_providers();
  std::vector<std::string_view> names;
  names.reserve(built.size());
  for (const Provider& provider : built) names.emplace_back(provider.name);
  return names;
}

void use_backend(const ScheduleOptions& schedule, std::span<const Provider> table,
                 const std::function<void(std::unique_ptr<Backend>)>& use) {
  const std::vector<Provider> tried = candidates(schedule, table);
  std::vector<std::string> absent;
  for (const Provider& provider : tried) {
    const bool is_last = &provider == &tried.back();
    try {
      return use(provider.make(schedule));
    } catch (const NoUsableDevice& error) {
      if (is_last || !error.is_present)
        absent.push_back(concat(unusable(provider.name), ": ", error.what()));
      if (is_last) fail(join(absent, "; "));
      if (error.is_present) log_line("not using ", provider.name, ": ", error.what());
    } catch (const Error& error) {
      if (is_last) throw;
      log_line("not using ", provider.name, ": ", error.what());
    }
  }
}

std::unique_ptr<Backend> make_backend(const ScheduleOptions& schedule) {
  std::unique_ptr<Backend> made;
  use_backend(schedule, providers(),
              [&](std::unique_ptr<Backend> backend) { made = std::move(backend); });
  return made;
}

}  // namespace isobit
