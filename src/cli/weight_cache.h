#pragma once

#include <string>

#include "isobit/options.h"

namespace isobit::cli {

// A folder, or "off".
void set_weight_cache(WeightCacheOptions& options, const std::string& where);

// Where $ISOBIT_WEIGHT_CACHE says, or else in isobit's home if there is one.
WeightCacheOptions default_weight_cache();

}  // namespace isobit::cli
