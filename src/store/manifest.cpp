#include "store/manifest.h"

#include "base/fail.h"
#include "base/output_file.h"
#include "io/json.h"
#include "store/disk.h"
#include "store/limits.h"
#include "store/source_files.h"

namespace isobit::store {

Entry::Entry(const std::filesystem::path& folder, const std::string& quant)
    : model_path_(folder / (quant + ".gguf")), manifest_path_(folder / (quant + ".json")) {}

std::optional<Manifest> Entry::read() const {
  int64_t version = kStoreVersion;
  try {
    const Field root = Field::parse(read_source_file(manifest_path_), manifest_path_.string());
    version = root["version"].integer(1, INT32_MAX);
    if (version == kStoreVersion) {
      const uint64_t size = root["size"].integer(1, kMaxFileBytes);
      if (size != size_of(model_path_)) return std::nullopt;
      Manifest manifest{root["source"].text(), root["default"].flag()};
      root["files"].for_each_item([&](const Field& file) {
        const uint64_t file_size = file["size"].integer(0, kMaxFileBytes);
        manifest.files.push_back({file["name"].text(), file_size, file["stamp"].text()});
      });
      return manifest;
    }
  } catch (const Error&) {
    // A missing or damaged manifest costs only making the model again.
    return std::nullopt;
  }
  fail(manifest_path_.string(), " has store version ", version, ", and this isobit reads version ",
       kStoreVersion, "; upgrade isobit, or set ISOBIT_HOME to another folder");
}

void Entry::commit(const Manifest& manifest) const {
  Json root = {{"version", kStoreVersion},
               {"source", manifest.source},
               {"default", manifest.is_default},
               {"size", size_of(model_path_)}};
  for (const FileStamp& file : manifest.files) {
    root["files"].push_back({{"name", file.name}, {"size", file.size}, {"stamp", file.stamp}});
  }
  OutputFile file(manifest_path_);
  // A folder's path need not be UTF-8.
  file.write(root.dump(2, ' ', false, Json::error_handler_t::replace) + "\n");
  file.commit();
}

}  // namespace isobit::store
