#include "gate/sensors.h"

#include <algorithm>

#include "base/fail.h"
#include "os/hardware.h"
#include "os/machine.h"

namespace isobit::gate {

Sensors::Sensors(const SharingOptions& options, const std::string& backend)
    : options_(&options),
      asks_nvidia_((backend == "cuda" || (backend == "vulkan" && has_nvidia_card())) &&
                   options.temperature_file.empty()) {
  if (!available_memory_in(options.memory_file)) {
    fail("cannot read MemAvailable from ", options.memory_file.string());
  }
  if (!options.temperature_file.empty() && !celsius_in(options.temperature_file)) {
    fail("cannot read a temperature from ", options.temperature_file.string());
  }
}

void Sensors::refresh() {
  const double period_s = asks_nvidia_ ? 2 : 0.1;
  if (since_reading_ && since_reading_->seconds() < period_s) return;
  const std::filesystem::path& file = options_->temperature_file;
  const auto memory = available_memory_in(options_->memory_file);
  const auto celsius = asks_nvidia_   ? hottest_nvidia_card()
                       : file.empty() ? hottest_processor()
                                      : celsius_in(file);
  // A file that is being rewritten is empty for a moment.
  if (memory) memory_mib_ = *memory >> 20;
  if (celsius) celsius_ = celsius;
  since_reading_.emplace();
}

std::string Sensors::awaited() {
  refresh();
  const int mib = std::max(options_->start_memory_mib, options_->least_memory_mib);
  const int celsius = std::min(options_->start_celsius, options_->most_celsius);
  if (memory_mib_ && *memory_mib_ < mib) return concat(mib, " MiB of free memory");
  if (celsius_ && *celsius_ > celsius) return concat("the temperature to fall to ", celsius, " C");
  return "";
}

std::string Sensors::overrun() {
  refresh();
  if (memory_mib_ && *memory_mib_ < options_->least_memory_mib) {
    return concat("free memory fell to ", *memory_mib_, " MiB, under ", options_->least_memory_mib);
  }
  if (celsius_ && *celsius_ > options_->most_celsius) {
    return concat("the temperature rose to ", *celsius_, " C, over ", options_->most_celsius);
  }
  return "";
}

}  // namespace isobit::gate
