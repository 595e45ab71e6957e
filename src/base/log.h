#pragma once

#include <cstdio>

#include "base/fail.h"

namespace isobit {

// One line on stderr, since stdout is for results.
template <class... Parts>
void log_line(const Parts&... parts) {
  std::fputs(concat("isobit: ", parts..., '\n').c_str(), stderr);
}

}  // namespace isobit
