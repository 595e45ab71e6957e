#include "base/cpu_count.h"

#include <sched.h>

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

}  // namespace

std::optional<int> cgroup_cpu_limit(const std::filesystem::path& root) {
  std::optional<int> tightest;
  std::ifstream memberships(root / "proc/self/cgroup");
  std::string id;
  std::string controllers;
  std::string path;
  while (std::getline(memberships, id, ':') && std::getline(memberships, controllers, ':') &&
         std::getline(memberships, path)) {
    const bool version_2 = controllers.empty();
    if (!version_2 && ("," + controllers + ",").find(",cpu,") == std::string::npos) continue;
    const std::filesystem::path mount = root / (version_2 ? "sys/fs/cgroup" : "sys/fs/cgroup/cpu");
    for (auto group = std::filesystem::path(path).relative_path();; group = group.parent_path()) {
      if (const auto quota = quota_of(mount / group)) {
        tightest = std::min(*quota, tightest.value_or(*quota));
      }
      if (group.empty()) break;
    }
  }
  return tightest;
}

int usable_cores() {
  const int cores = std::max(1, cores_in_affinity_mask());
  return std::min(cores, cgroup_cpu_limit().value_or(cores));
}

}  // namespace isobit
