#pragma once

#include <nlohmann/json_fwd.hpp>

namespace isobit {

// Keeps keys in the order written, which templates can see.
using Json = nlohmann::ordered_json;

}  // namespace isobit
