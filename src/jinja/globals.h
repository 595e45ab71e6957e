#pragma once

#include <ctime>

#include "jinja/object.h"

namespace isobit::jinja {

// The functions that every template can call, by name. `namespaces` must outlive them.
Dict make_globals(Namespaces& namespaces, const std::tm& now);

}  // namespace isobit::jinja
