#pragma once

#include <algorithm>
#include <array>
#include <string_view>

#include "base/fail.h"
#include "isobit/embedding.h"

namespace isobit::cli {

inline constexpr std::array<std::string_view, 4> kPoolingNames = {"mean", "cls", "last", "rank"};

inline Pooling parse_pooling(std::string_view name) {
  const auto* found = std::find(kPoolingNames.begin(), kPoolingNames.end(), name);
  if (found == kPoolingNames.end())
    fail("expected one of ", join(kPoolingNames), ", found ", quote(name));
  return static_cast<Pooling>(found - kPoolingNames.begin());
}

}  // namespace isobit::cli
