#pragma once

#include <cstdint>
#include <filesystem>
#include <optional>

namespace isobit {

// The tightest CPU quota, rounded up, on this process's cgroup or those above it (v1 or v2).
// `root` stands for "/".
std::optional<int> cgroup_cpu_limit(const std::filesystem::path& root = "/");

// The physical cores in this process's affinity mask, within the cgroup's quota. A second thread on
// a core only competes for its vector units.
int usable_cores();

// The bytes of physical memory, within the cgroup's limit.
uint64_t usable_memory(const std::filesystem::path& root = "/");

}  // namespace isobit
