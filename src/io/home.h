#pragma once

#include <filesystem>

namespace isobit {

// Where models and caches live: $ISOBIT_HOME, or "isobit" in the XDG data folder. It may not exist.
std::filesystem::path isobit_home();

}  // namespace isobit
