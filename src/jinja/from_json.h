#pragma once

#include "io/json_fwd.h"
#include "jinja/value.h"

namespace isobit::jinja {

// Nothing in the result is trusted, keys included. Throws on a string that is not UTF-8.
Value from_json(const Json& json);

}  // namespace isobit::jinja
