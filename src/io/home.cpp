#include "io/home.h"

#include <cstdlib>

#include "base/fail.h"

namespace isobit {

std::filesystem::path isobit_home() {
  const auto folder = [](const char* variable) {
    const char* value = std::getenv(variable);
    return std::filesystem::path(value == nullptr ? "" : value);
  };
  if (auto home = folder("ISOBIT_HOME"); !home.empty()) return home;
  if (const auto data = folder("XDG_DATA_HOME"); !data.empty()) return data / "isobit";
  if (const auto user = folder("HOME"); !user.empty()) return user / ".local/share/isobit";
  fail("no folder for models: set ISOBIT_HOME or HOME");
}

}  // namespace isobit
