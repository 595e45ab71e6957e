#include <algorithm>
#include <iomanip>

#include "backends/registry.h"
#include "base/fail.h"
#include "cli/commands.h"
#include "cli/terminal.h"

namespace isobit::cli {

void devices_command() {
  std::vector<DeviceListing> rows = list_devices();
  rows.insert(rows.begin(), {"BACKEND", "DEVICE", "DETAIL"});
  int width = 0;
  for (const DeviceListing& row : rows) {
    width = std::max<int>(
        {width, static_cast<int>(row.backend.size()), static_cast<int>(row.device.size())});
  }
  for (const DeviceListing& row : rows) {
    print(concat(std::left, std::setw(width + 2), row.backend, std::setw(width + 2), row.device,
                 row.detail, '\n'));
  }
}

}  // namespace isobit::cli
