#pragma once

#include <optional>
#include <string>

#include "base/stopwatch.h"
#include "gate/options.h"

namespace isobit::gate {

// The machine's free memory and temperature, against their limits.
class Sensors {
 public:
  // `backend` decides which device's temperature counts.
  Sensors(const SharingOptions& options, const std::string& backend);

  // What a step must wait for before it starts, or nothing.
  std::string awaited();
  // Why a running step must stop, or nothing.
  std::string overrun();

 private:
  void refresh();

  const SharingOptions* options_;
  bool asks_nvidia_;
  std::optional<Stopwatch> since_reading_;
  std::optional<double> memory_mib_;
  std::optional<double> celsius_;
};

}  // namespace isobit::gate
