#pragma once

// Safetensors folders on this machine, whose conversions the store keeps.

#include <filesystem>
#include <optional>
#include <string>
#include <vector>

#include "store/store.h"

namespace isobit::store {

// FOLDER, or FOLDER:TYPE.
struct FolderName {
  // Nothing unless `model` is a folder, or a model's folder with a type. Throws at an unknown type.
  static std::optional<FolderName> parse(const std::string& model);

  std::filesystem::path folder;
  std::string type;  // as encoder_named gives it; empty for the default
};

// Converts it, unless that has been done and neither side has changed since.
StoredModel resolve_folder(const FolderName& name, Reporter& reporter);

// The narrowest type that holds the folder's matrices exactly.
std::string original_type(const std::filesystem::path& folder);

// Each is named by its folder's path, with its type unless that is the default.
std::vector<StoredModel> list_converted_folders(Damaged damaged);
// By such a name. The folder itself need not exist any more.
std::optional<StoredModel> find_converted_folder(const std::string& name);
void remove_converted_folder(const std::string& name, Reporter& reporter);

}  // namespace isobit::store
