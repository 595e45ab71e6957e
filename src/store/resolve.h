#pragma once

// Models as a local user names them: by a name of store.h, or by a path.

#include <filesystem>
#include <optional>
#include <string>
#include <vector>

#include "store/store.h"

namespace isobit::store {

struct ResolvedModel {
  std::filesystem::path gguf;
  std::optional<StoredModel> stored;  // unless a GGUF file was named
};

// A file is returned as it is. A safetensors folder is converted, and a name pulled, if need be.
ResolvedModel resolve_model(const std::string& model, Reporter& reporter);

// Converts a GGUF file, a safetensors folder, or the model that a name means. `type_name` is one
// that encoder_named takes.
void convert_model(const std::string& source, const std::filesystem::path& out_path,
                   const std::string& type_name, Reporter& reporter);

// The store's conversions of local folders, each named by its folder's path.
std::vector<StoredModel> list_converted_folders(Damaged damaged);
// The folder itself need not exist any more.
std::optional<StoredModel> find_converted_folder(const std::filesystem::path& folder);
void remove_converted_folder(const std::filesystem::path& folder, Reporter& reporter);

}  // namespace isobit::store
