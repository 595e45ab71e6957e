#include "backends/registry.h"
#include "cli/commands.h"
#include "cli/table.h"

namespace isobit::cli {

void devices_command() {
  Table rows = {{"BACKEND", "DEVICE", "DETAIL"}};
  for (const DeviceListing& row : list_devices()) {
    rows.push_back({row.backend, row.device, row.detail});
  }
  print_table(rows);
}

}  // namespace isobit::cli
