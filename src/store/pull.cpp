#include "store/pull.h"

#include <algorithm>

#include "base/log.h"
#include "io/home.h"
#include "store/convert.h"
#include "store/disk.h"
#include "store/gguf_choice.h"
#include "store/hub.h"

namespace isobit::store {
namespace {

using std::filesystem::path;

// In order of preference.
std::vector<std::string> quants_meant(const HubName& name) {
  if (name.quant.empty()) return {kDefaultQuant, "Q4_K_M"};
  return {name.quant};
}

path folder_of(const HubName& name) {
  return isobit_home() / "models/hub" / name.owner / name.repo;
}

// One visit to a repository: it lists the files, then takes the repository's folder in the store.
class Puller {
 public:
  explicit Puller(const HubName& name)
      : name_(name),
        hub_(name.repository()),
        files_(hub_.list()),
        folder_(folder_of(name)),
        lock_(folder_) {}

  path pull() {
    for (const std::string& quant : quants_meant(name_)) {
      if (const auto file = choose_gguf(files_, quant)) {
        return store(quant, {*file}, [&](const path& model) { fetch_gguf(*file, model); });
      }
    }
    const std::string quant = quants_meant(name_)[0];
    const std::vector<std::string> offered = gguf_names(files_);
    if (!offered.empty() && !(has_safetensors() && find_encoder(quant) != nullptr)) {
      fail("no file is ", join(quants_meant(name_), " or "),
           "; put the type of one of these after ", "a colon: ", join(offered));
    }
    if (!has_safetensors()) fail("the repository has neither GGUF nor safetensors weights");
    const Encoder& encoder = encoder_named(quant);
    return store(quant, conversion_inputs(), [&](const path& model) { convert(encoder, model); });
  }

  // The weights are fetched only once the small files are known to convert, and are not kept.
  void convert(const Encoder& encoder, const path& out_path) {
    if (!has_safetensors()) fail("the repository has no safetensors weights");
    const path downloads = folder_ / "download";
    std::vector<std::string> names;
    for (const char* name : kSourceFileNames) {
      if (find(name) != nullptr) names.emplace_back(name);
    }
    const bool sharded = find(kSingleWeightsFile) == nullptr;
    if (sharded) names.emplace_back(kShardIndexFile);
    remove_withdrawn(downloads);
    fetch_all(names, downloads, 0);
    const uint64_t out_size =
        converted_size(plan_conversion(SourceFiles::read(downloads)), encoder);
    require_free_space(out_path.parent_path(), out_size);
    fetch_all(sharded ? shard_names(downloads) : std::vector<std::string>{kSingleWeightsFile},
              downloads, out_path.parent_path() == folder_ ? out_size : 0);
    convert_folder(downloads, name_.repo, encoder, out_path);
    remove_all(downloads);
  }

 private:
  const FileStamp* find(const std::string& name) const {
    const auto found = std::find_if(files_.begin(), files_.end(),
                                    [&](const FileStamp& file) { return file.name == name; });
    return found == files_.end() ? nullptr : &*found;
  }

  bool has_safetensors() const {
    return find(kSingleWeightsFile) != nullptr || find(kShardIndexFile) != nullptr;
  }

  // The files whose change calls for a new conversion.
  std::vector<FileStamp> conversion_inputs() const {
    std::vector<FileStamp> inputs;
    std::copy_if(files_.begin(), files_.end(), std::back_inserter(inputs),
                 [](const FileStamp& file) { return is_conversion_input(file.name); });
    return inputs;
  }

  // An unfinished pull may have left files that the repository no longer has.
  void remove_withdrawn(const path& downloads) const {
    if (!exists(downloads)) return;
    for (const auto& entry : std::filesystem::directory_iterator(downloads)) {
      const std::string name = entry.path().filename();
      if (is_conversion_input(name) && find(name) == nullptr) remove(entry.path());
    }
  }

  void fetch_all(const std::vector<std::string>& names, const path& downloads, uint64_t spare) {
    std::vector<FileStamp> files;
    uint64_t needed = spare;
    for (const std::string& name : names) {
      const FileStamp* file = find(name);
      if (file == nullptr) fail("the repository lacks ", quote(name));
      files.push_back(*file);
      needed += bytes_to_fetch(*file, downloads / name);
    }
    require_free_space(folder_, needed);
    create_directories(downloads);
    for (const FileStamp& file : files) hub_.download(file, downloads / file.name);
  }

  void fetch_gguf(const FileStamp& file, const path& model) {
    const path downloads = folder_ / concat("download-", model.stem().string());
    const path downloaded = downloads / model.filename();
    require_free_space(folder_, bytes_to_fetch(file, downloaded));
    create_directories(downloads);
    hub_.download(file, downloaded);
    rename(downloaded, model);
    remove_all(downloads);
  }

  path store(const std::string& quant, const std::vector<FileStamp>& sources,
             const std::function<void(const path&)>& make_model) {
    const Entry entry(folder_, quant);
    const std::optional<Manifest> old = entry.read();
    if (old && old->files == sources) {
      log_line(name_.repository(), ":", quant, " is up to date");
    } else {
      make_model(entry.model_path());
    }
    entry.commit({name_.repository(), name_.quant.empty() || (old && old->is_default), sources});
    return entry.model_path();
  }

  HubName name_;
  HubRepository hub_;
  std::vector<FileStamp> files_;
  path folder_;
  FolderLock lock_;
};

}  // namespace

std::optional<path> find_pulled(const HubName& name) {
  // A second choice counts only if the hub offered no better, so that one name means one model.
  bool is_first_choice = true;
  for (const std::string& quant : quants_meant(name)) {
    const Entry entry(folder_of(name), quant);
    const std::optional<Manifest> manifest = entry.read();
    if (manifest && (is_first_choice || manifest->is_default)) return entry.model_path();
    is_first_choice = false;
  }
  return std::nullopt;
}

path pull(const HubName& name) {
  return with_context("cannot pull " + name.repository(), [&] { return Puller(name).pull(); });
}

void convert_repository(const HubName& name, const Encoder& encoder, const path& out_path) {
  with_context(name.repository(), [&] { Puller(name).convert(encoder, out_path); });
}

}  // namespace isobit::store
