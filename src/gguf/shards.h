#pragma once

#include <filesystem>
#include <vector>

#include "gguf/metadata.h"

namespace isobit::gguf {

// Where a file stands among the shards of a split model. A whole file is shard 0 of 1.
struct ShardPlace {
  explicit ShardPlace(const Metadata& metadata);

  int64_t index = 0;
  int64_t count = 1;
  int64_t model_tensors = 0;  // in all the shards together, if there are several
};

// The paths of all the shards, in order, given that of the one at `place`.
std::vector<std::filesystem::path> shard_paths(const std::filesystem::path& path,
                                               const ShardPlace& place);

// Throws unless `found` is shard `index` of the model that `known` is a shard of.
void require_shard(const ShardPlace& found, int64_t index, const ShardPlace& known);

}  // namespace isobit::gguf
