#pragma once

#include "jinja/object.h"

namespace isobit::jinja {

// Python's `pattern % values`.
Text percent_format(const Value& pattern, const Value& values);
// Python's `pattern.format(...)`.
Text brace_format(const Value& pattern, const Arguments& arguments);

}  // namespace isobit::jinja
