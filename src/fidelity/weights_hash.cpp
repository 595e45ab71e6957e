#include "fidelity/weights_hash.h"

#include <algorithm>
#include <fstream>
#include <optional>

#include "base/fail.h"
#include "base/output_file.h"
#include "gguf/file.h"
#include "io/home.h"
#include "io/sha256.h"

namespace isobit {
namespace {

namespace fs = std::filesystem;

// Changes with the hash's definition as well as with the entry's layout.
constexpr std::string_view kCacheFormat = "isobit-weights-hash-1";

std::string hash_data(const gguf::Tensor& tensor, const std::atomic<bool>& abandoned) {
  const Bytes data = tensor.data;
  constexpr size_t kPiece = size_t{4} << 20;
  Sha256 hash;
  for (size_t at = 0; at < data.size(); at += kPiece) {
    if (abandoned) fail("hashing ", quote(tensor.name), " was abandoned");
    const Bytes piece = data.subspan(at, std::min(kPiece, data.size() - at));
    hash.add(piece);
    tensor.mapping->release(piece);
  }
  return hash.finish();
}

// Maps the file anew, so that releasing pages takes none from an engine that reads them in place.
std::string hash_weights(const fs::path& path, const std::atomic<bool>& abandoned) {
  const gguf::File file(path);
  constexpr std::string_view kFamilyKey = "general.architecture";
  const std::string family_prefix = concat(file.metadata().text(kFamilyKey), '.');
  Sha256 hash;
  for (const auto& [key, value] : file.metadata().values()) {
    if (key != kFamilyKey && !key.starts_with(family_prefix)) continue;
    hash.add(concat("key ", key.size(), ':', key, ' ', static_cast<uint32_t>(value.type), ' ',
                    Sha256().add(value.bytes).finish(), '\n'));
  }
  for (const auto& [name, tensor] : file.tensors()) {
    hash.add(concat("tensor ", name.size(), ':', name, ' ', static_cast<uint32_t>(tensor.type), ' ',
                    join(tensor.shape, "x"), ' ', hash_data(tensor, abandoned), '\n'));
  }
  return hash.finish();
}

FileState file_state(const fs::path& path) { return MappedFile(path).state(); }

// A split model goes by its first shard, and changes with any.
FileState model_state(const fs::path& path) {
  const std::vector<fs::path> shards = gguf::File(path).paths();
  FileState state = file_state(shards[0]);
  for (size_t i = 1; i < shards.size(); ++i) {
    const FileState shard = file_state(shards[i]);
    state.version += concat(' ', shard.identity, ' ', shard.version);
    state.settled &= shard.settled;
  }
  return state;
}

// Ends in a checksum, so that a damaged entry is never believed.
std::string cache_entry(const FileState& state, const std::string& hash) {
  const std::string fields =
      concat(kCacheFormat, ' ', hash, ' ', state.identity, ' ', state.version);
  return concat(fields, ' ', Sha256().add(fields).finish());
}

std::optional<std::string> recall(const fs::path& folder, const FileState& state) {
  constexpr size_t kHashDigits = 64;
  std::string entry;
  std::getline(std::ifstream(folder / state.identity), entry);
  std::string hash = entry.substr(std::min(entry.size(), kCacheFormat.size() + 1), kHashDigits);
  if (entry != cache_entry(state, hash)) return std::nullopt;
  return hash;
}

void remember(const fs::path& folder, const FileState& state, const std::string& hash) {
  try {
    fs::create_directories(folder);
    OutputFile entry(folder / state.identity);
    entry.write(cache_entry(state, hash) + '\n');
    entry.commit();
  } catch (const std::runtime_error&) {
    // The next run hashes the file again.
  }
}

std::string find_hash(const fs::path& path, const fs::path& folder,
                      const std::atomic<bool>& abandoned) {
  if (folder.empty()) return hash_weights(path, abandoned);
  const FileState state = model_state(path);
  if (auto known = recall(folder, state)) return *known;
  std::string hash = hash_weights(path, abandoned);
  // Had the file changed meanwhile, its times would never match this entry again.
  if (state.settled) remember(folder, state, hash);
  return hash;
}

}  // namespace

WeightsHash::WeightsHash(const fs::path& gguf_path, const fs::path& cache_folder)
    : hash_(std::async(std::launch::async, find_hash, gguf_path, cache_folder,
                       std::cref(abandoned_))) {}

fs::path weights_hash_folder() {
  try {
    return isobit_home() / "weight-hashes";
  } catch (const Error&) {
    return {};
  }
}

}  // namespace isobit
