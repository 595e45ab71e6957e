#include "gguf/shards.h"

#include <iomanip>

#include "base/fail.h"
#include "gguf/limits.h"

namespace isobit::gguf {
namespace {

std::string name_ending(int64_t index, int64_t count) {
  constexpr int kDigits = 5;
  return concat(std::setfill('0'), '-', std::setw(kDigits), index + 1, "-of-", std::setw(kDigits),
                count, ".gguf");
}

}  // namespace

ShardPlace::ShardPlace(const Metadata& metadata) {
  // Merging shards leaves the keys behind, with a count of 0.
  if (metadata.integer("split.count", 1) <= 1) return;
  count = metadata.integer("split.count");
  require_within("key 'split.count'", count, int64_t{1}, kMaxShards);
  index = metadata.integer("split.no");
  require_within("key 'split.no'", index, int64_t{0}, count - 1);
  model_tensors = metadata.integer("split.tensors.count");
  require_within("key 'split.tensors.count'", model_tensors, int64_t{0}, int64_t{kMaxTensors});
}

std::vector<std::filesystem::path> shard_paths(const std::filesystem::path& path,
                                               const ShardPlace& place) {
  const std::string ending = name_ending(place.index, place.count);
  std::string stem = path.string();
  if (!stem.ends_with(ending)) {
    fail("this is shard ", place.index + 1, " of ", place.count,
         ", and the others are found by name: expected its name to end in ", quote(ending));
  }
  stem.resize(stem.size() - ending.size());
  std::vector<std::filesystem::path> paths(place.count);
  for (int64_t index = 0; index < place.count; ++index) {
    paths[index] = stem + name_ending(index, place.count);
  }
  return paths;
}

void require_shard(const ShardPlace& found, int64_t index, const ShardPlace& known) {
  if (found.index != index || found.count != known.count) {
    fail("expected shard ", index + 1, " of ", known.count, ", found ",
         found.count == 1 ? "a whole model"
                          : concat("shard ", found.index + 1, " of ", found.count));
  }
  if (found.model_tensors != known.model_tensors) {
    fail("expected a shard of a model of ", known.model_tensors, " tensors, found one of ",
         found.model_tensors);
  }
}

}  // namespace isobit::gguf
