#include "cli/weight_cache.h"

#include "base/fail.h"
#include "io/home.h"

namespace isobit::cli {

void set_weight_cache(WeightCacheOptions& options, const std::string& where) {
  if (where.empty()) fail("expected a folder or off");
  options.folder = where == "off" ? "" : where;
}

WeightCacheOptions default_weight_cache() {
  WeightCacheOptions options;
  try {
    const std::filesystem::path chosen = first_folder_set({{"ISOBIT_WEIGHT_CACHE", ""}});
    set_weight_cache(options, chosen.empty() ? isobit_home() / "weight-cache" : chosen);
  } catch (const Error&) {
    // A model named by its path runs without a home.
  }
  return options;
}

}  // namespace isobit::cli
