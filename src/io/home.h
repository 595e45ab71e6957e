#pragma once

#include <filesystem>

namespace isobit {

// A folder below the one that an environment variable names.
struct FolderSetting {
  const char* variable;
  const char* below;
};

// That of the first variable that is set and not empty. Empty if none is.
std::filesystem::path first_folder_set(std::initializer_list<FolderSetting> settings);

// Where models and caches live: $ISOBIT_HOME, or "isobit" in the XDG data folder. It may not exist.
std::filesystem::path isobit_home();

}  // namespace isobit
