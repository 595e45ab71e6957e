#include "base/machine.h"

#include <sched.h>
#include <unistd.h>

#include <algorithm>
#include <fstream>
#include <set>
#include <thread>

#include "base/arithmetic.h"
#include "base/fail.h"

namespace isobit {
namespace {

std::optional<int> quota_of(const std::filesystem::path& group) {
  int64_t quota = 0;
  int64_t period = 0;
  if (!(std::ifstream(group / "cpu.max") >> quota >> period)) {
    std::ifstream(group / "cpu.cfs_quota_us") >> quota;
    std::ifstream(group / "cpu.cfs_period_us") >> period;
  }
  if (quota <= 0 || period <= 0) return std::nullopt;
  return static_cast<int>(std::min<int64_t>(divide_up(quota, period), CPU_SETSIZE));
}

int cores_in_affinity_mask() {
  cpu_set_t mask;
  if (sched_getaffinity(0, sizeof mask, &mask) != 0) {
    return static_cast<int>(std::thread::hardware_concurrency());
  }
  std::set<std::string> cores;
  for (int cpu = 0; cpu < CPU_SETSIZE; ++cpu) {
    if (!CPU_ISSET(cpu, &mask)) continue;
    std::string siblings = std::to_string(cpu);
    std::ifstream(concat("/sys/devices/system/cpu/cpu", cpu, "/topology/thread_siblings_list")) >>
        siblings;
    cores.insert(siblings);
  }
  return static_cast<int>(cores.size());
}

// The least value that `read` finds in this process's cgroup or those above it.
template <class Number>
std::optional<Number> tightest_limit(const std::filesystem::path& root,
                                     const std::string& controller,
                                     std::optional<Number> (*read)(const std::filesystem::path&)) {
  std::optional<Number> tightest;
  std::ifstream memberships(root / "proc/self/cgroup");
  std::string id;
  std::string controllers;
  std::string path;
  while (std::getline(memberships, id, ':') && std::getline(memberships, controllers, ':') &&
         std::getline(memberships, path)) {
    const bool version_2 = controllers.empty();
    if (!version_2 &&
        concat(',', controllers, ',').find(concat(',', controller, ',')) == std::string::npos)
      continue;
    const std::filesystem::path mount = root / "sys/fs/cgroup" / (version_2 ? "" : controller);
    for (auto group = std::filesystem::path(path).relative_path();; group = group.parent_path()) {
      if (const auto limit = read(mount / group))
        tightest = std::min(*limit, tightest.value_or(*limit));
      if (group.empty()) break;
    }
  }
  return tightest;
}

std::optional<uint64_t> memory_limit_of(const std::filesystem::path& group) {
  uint64_t bytes = 0;
  if (std::ifstream(group / "memory.max") >> bytes) return bytes;
  if (std::ifstream(group / "memory.limit_in_bytes") >> bytes) return bytes;
  return std::nullopt;
}

}  // namespace

std::optional<int> cgroup_cpu_limit(const std::filesystem::path& root) {
  return tightest_limit(root, "cpu", quota_of);
}

uint64_t usable_memory(const std::filesystem::path& root) {
  const uint64_t physical = static_cast<uint64_t>(sysconf(_SC_PHYS_PAGES)) * sysconf(_SC_PAGESIZE);
  return std::min(physical, tightest_limit(root, "memory", memory_limit_of).value_or(physical));
}

int usable_cores() {
  const int cores = std::max(1, cores_in_affinity_mask());
  return std::min(cores, cgroup_cpu_limit().value_or(cores));
}

}  // namespace isobit
