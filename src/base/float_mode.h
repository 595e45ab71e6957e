#pragma once

#include <cfenv>

namespace isobit {

// Rounds to nearest and keeps subnormals on this thread while it lives, whatever the host program
// has set.
class StandardFloatMode {
 public:
  StandardFloatMode() {
    std::fegetenv(&saved_);
    std::fesetenv(FE_DFL_ENV);
  }
  StandardFloatMode(const StandardFloatMode&) = delete;
  StandardFloatMode& operator=(const StandardFloatMode&) = delete;
  ~StandardFloatMode() { std::fesetenv(&saved_); }

 private:
  std::fenv_t saved_{};
};

}  // namespace isobit
