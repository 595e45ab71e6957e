#pragma once

#include <cstdint>
#include <filesystem>
#include <optional>
#include <string>
#include <vector>

namespace isobit::store {

inline constexpr int kStoreVersion = 1;

// A file that a stored model was made from. The stamp changes whenever its content does.
struct FileStamp {
  std::string name;
  uint64_t size;
  std::string stamp;

  bool operator==(const FileStamp&) const = default;
};

struct Manifest {
  std::string source;       // a repository's name or a folder's path
  bool is_default = false;  // what the repository's name means without a :QUANT
  std::vector<FileStamp> files;
};

// A GGUF in the store, and its manifest. The model is there once the manifest is.
class Entry {
 public:
  Entry(const std::filesystem::path& folder, const std::string& quant);

  const std::filesystem::path& model_path() const { return model_path_; }

  // Nothing, unless the model is there and has the size recorded. Throws on another store version.
  std::optional<Manifest> read() const;
  // Call once the model is in place.
  void commit(const Manifest& manifest) const;

 private:
  std::filesystem::path model_path_;
  std::filesystem::path manifest_path_;
};

}  // namespace isobit::store
