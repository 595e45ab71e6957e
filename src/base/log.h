#pragma once

#include <cstdio>

#include "base/fail.h"
#include "base/visible_text.h"

namespace isobit {

// One line on stderr, since stdout is for results. Control characters in it are made visible.
template <class... Parts>
void log_line(const Parts&... parts) {
  std::fputs(concat("isobit: ", as_visible_line(concat(parts...)), '\n').c_str(), stderr);
}

}  // namespace isobit
