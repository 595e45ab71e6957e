#include "io/home.h"

#include <cstdlib>

#include "base/fail.h"

namespace isobit {

std::filesystem::path first_folder_set(std::initializer_list<FolderSetting> settings) {
  for (const FolderSetting& setting : settings) {
    const char* value = std::getenv(setting.variable);
    if (value == nullptr || *value == '\0') continue;
    return *setting.below == '\0' ? value : std::filesystem::path(value) / setting.below;
  }
  return {};
}

std::filesystem::path isobit_home() {
  std::filesystem::path home = first_folder_set(
      {{"ISOBIT_HOME", ""}, {"XDG_DATA_HOME", "isobit"}, {"HOME", ".local/share/isobit"}});
  if (home.empty()) fail("no folder for models: set ISOBIT_HOME or HOME");
  return home;
}

}  // namespace isobit
