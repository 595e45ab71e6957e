#include "backends/registry.h"

#include "backends/cpu/cpu_backend.h"
#include "backends/reference/reference_backend.h"
#include "base/cpu_count.h"
#include "base/fail.h"

namespace isobit {

std::vector<DeviceListing> list_devices() {
  std::vector<DeviceListing> devices;
  for (const std::string& isa : usable_isas()) {
    devices.push_back({"cpu", isa, concat(usable_cores(), " threads")});
  }
  devices.push_back({"reference", "scalar", "the definition of the numerics; slow"});
  return devices;
}

std::unique_ptr<Backend> make_backend(const ScheduleOptions& schedule) {
  if (schedule.backend == "auto" || schedule.backend == "cpu") {
    return make_cpu_backend(schedule.isa, schedule.threads);
  }
  if (schedule.backend == "reference") return make_reference_backend();
  fail("this build has no backend ", quote(schedule.backend), " (known: auto, cpu, reference)");
}

}  // namespace isobit
