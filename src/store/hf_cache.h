#pragma once

// Reads the cache of huggingface_hub, and never changes it.

#include <filesystem>
#include <optional>
#include <vector>

#include "store/recipe.h"

namespace isobit::store {

// Every GGUF model in the cache, each under a name that find_in_hf_cache takes.
std::vector<StoredModel> list_hf_cache();

std::optional<StoredModel> find_in_hf_cache(const Recipe& recipe);

// The files of the recipe's safetensors model. Empty unless the cache has enough to convert it.
std::vector<FileStamp> cached_checkpoint(const Recipe& recipe);

// Where the cache would keep a repository's file that has this hash.
std::filesystem::path hf_cache_blob(const HubName& name, const std::string& hash);

}  // namespace isobit::store
