#pragma once

// Finds a quantization among a repository's files, by their names.

#include <optional>
#include <string>
#include <vector>

#include "store/manifest.h"

namespace isobit::store {

// The GGUF files that are language models, not vision projectors.
std::vector<std::string> gguf_names(const std::vector<FileStamp>& files);

// The one GGUF with `quant` (in upper case) as a word of its name. Throws if there are several, or
// if it is split.
std::optional<FileStamp> choose_gguf(const std::vector<FileStamp>& files, const std::string& quant);

}  // namespace isobit::store
