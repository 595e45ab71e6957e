#pragma once

#include <nlohmann/json_fwd.hpp>

#include "io/json_members.h"

namespace isobit {

// Keeps keys in the order written, which templates can see.
using Json = nlohmann::basic_json<JsonMembers>;

}  // namespace isobit
