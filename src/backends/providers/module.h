#pragma once

// Backends that are loaded at run time, from files named isobit-NAME.so. See docs/backends.md.

#include "backends/providers/registry.h"
#include "base/front_end.h"
#include "isobit/log.h"

// Raise the suffix whenever a type that crosses to a module changes between releases.
#define ISOBIT_MODULE_VERSION ISOBIT_VERSION "+3"

namespace isobit {

// A module passes C++ objects, so it works only with the version of isobit that it was built with.
struct BackendModule {
  const char* isobit_version;  // ISOBIT_MODULE_VERSION
  // Both throw if the module's own libraries cannot be used.
  std::vector<DeviceListing> (*list_devices)();
  std::unique_ptr<Backend> (*make)(const ScheduleOptions& schedule);
  // A module has its own copies of these settings, which the loader makes the program's.
  void (*set_log_sink)(LogSink sink) = isobit::set_log_sink;
  void (*set_front_end)(FrontEnd front_end) = isobit::set_front_end;
};

// The name under which a module exports its BackendModule.
inline constexpr const char* kModuleSymbol = "isobit_backend_module";

// By name, the modules in $ISOBIT_MODULES, or else those beside the program and in ../lib/isobit.
std::map<std::string, std::filesystem::path> find_modules();

// It stays loaded.
const BackendModule& load_module(const std::filesystem::path& path);

}  // namespace isobit
