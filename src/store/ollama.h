#pragma once

// Reads Ollama's store, and never changes it.

#include <filesystem>
#include <map>
#include <optional>
#include <string>
#include <vector>

#include "store/stored_model.h"

namespace isobit::store {

// Each has the name that Ollama shows, and as its source the same in full. Manifests that cannot be
// read or hold no GGUF are left out.
std::vector<StoredModel> list_ollama();

// By [[HOST/]NAMESPACE/]NAME[:TAG], in either case. Throws if its manifest is of no use.
std::optional<StoredModel> find_in_ollama(std::string_view name);

// Throws, naming `what` and the place, unless `text` is a manifest with a GGUF among its layers.
std::vector<StoredFile> parse_ollama_manifest(std::string_view text, const std::string& what,
                                              const std::filesystem::path& blobs);

// Where Ollama might keep a file that has this SHA-256.
std::vector<std::filesystem::path> ollama_blobs(const std::string& hash);

// What a model's Modelfile set.
struct ModelDefaults {
  std::optional<std::string> system;
  // By Ollama's names, as text. Only a list has other than one value.
  std::map<std::string, std::vector<std::string>> parameters;
  bool has_messages = false;
};

// Empty for a model that is not Ollama's. Throws if it has an adapter, being another model without.
ModelDefaults read_defaults(const StoredModel& model);

}  // namespace isobit::store
