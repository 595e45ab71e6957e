#pragma once

#include "jinja/syntax.h"

namespace isobit::jinja {

// Errors name the line.
Program parse(std::string_view source);

}  // namespace isobit::jinja
