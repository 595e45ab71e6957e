#pragma once

// Models as a local user names them: by a name of store.h, or by a path.

#include <filesystem>
#include <optional>
#include <string>

#include "store/local_folder.h"
#include "store/store.h"

namespace isobit::store {

struct ResolvedModel {
  std::filesystem::path gguf;
  std::optional<StoredModel> stored;  // unless a GGUF file was named
};

// A file is returned as it is. FOLDER[:TYPE] is converted, and a name pulled, if need be.
ResolvedModel resolve_model(const std::string& model, Reporter& reporter);

// `model`, with the type of its original weights where it leaves the type open. For a repository,
// that may take a question to the hub.
std::string in_original_precision(const std::string& model, Reporter& reporter);

// Converts a GGUF file, a safetensors folder, or the model that a name means. `type_name` is one
// that encoder_named takes.
void convert_model(const std::string& source, const std::filesystem::path& out_path,
                   const std::string& type_name, Reporter& reporter);

}  // namespace isobit::store
