#include "store/store.h"

#include <sys/stat.h>

#include <algorithm>

#include "base/log.h"
#include "base/output_file.h"
#include "io/home.h"
#include "io/sha256.h"
#include "store/convert.h"
#include "store/disk.h"
#include "store/manifest.h"
#include "store/pull.h"

namespace isobit {
namespace {

using std::filesystem::path;

// Runs `work`, turning the standard library's file errors into ours.
template <class Work>
auto with_file_errors(Work&& work) -> decltype(work()) {
  try {
    return work();
  } catch (const std::filesystem::filesystem_error& error) {
    fail("cannot use ", error.path1().string(), ": ", error.code().message());
  }
}

// The hub name in `model`, which is no file or folder. Throws if it was likely meant as one.
store::HubName require_hub_name(const std::string& model) {
  const auto name = store::parse_hub_name(model);
  if (!name) {
    fail("no such file or folder: ", quote(model), " (a Hugging Face name is owner/repo[:QUANT])");
  }
  const std::string repo = store::upper_case(name->repo);
  const bool looks_local =
      is_directory(path(name->owner)) || repo.ends_with(".GGUF") || repo.ends_with(".SAFETENSORS");
  if (looks_local && name->quant.empty() && !store::find_pulled(*name)) {
    fail("no such file or folder: ", quote(model),
         " (if it is a Hugging Face name, pull it first)");
  }
  return *name;
}

std::vector<store::FileStamp> stamp_folder(const path& folder) {
  std::vector<store::FileStamp> files;
  for (const auto& entry : std::filesystem::directory_iterator(folder)) {
    const std::string name = entry.path().filename();
    struct stat status {};
    if (!store::is_conversion_input(name) || stat(entry.path().c_str(), &status) != 0) continue;
    // Unlike the modification time, a copy cannot carry this over.
    const std::string changed =
        concat("ctime:", status.st_ctim.tv_sec, ":", status.st_ctim.tv_nsec);
    files.push_back({name, static_cast<uint64_t>(status.st_size), changed});
  }
  std::sort(files.begin(), files.end(), [](auto& a, auto& b) { return a.name < b.name; });
  return files;
}

path resolve_folder(const path& folder) {
  if (!store::is_present(folder / "config.json")) {
    fail(folder.string(), " has no config.json; name a GGUF file or a Hugging Face model folder");
  }
  const std::string id = Sha256().add(folder.string()).finish().substr(0, 16);
  const path place = isobit_home() / "models/folders" / id;
  const store::Entry entry(place, store::kDefaultQuant);
  const std::vector<store::FileStamp> files = stamp_folder(folder);
  const auto is_current = [&] {
    const auto manifest = entry.read();
    return manifest && manifest->files == files;
  };
  if (is_current()) return entry.model_path();
  const store::FolderLock lock(place);
  if (is_current()) return entry.model_path();
  store::convert_folder(folder, folder.filename(), store::encoder_named(store::kDefaultQuant),
                        entry.model_path());
  entry.commit({folder, true, files});
  log_line("kept as ", entry.model_path().string(), " for next time");
  return entry.model_path();
}

void refuse_overwriting_input(const path& folder, const path& out_path) {
  if (store::is_conversion_input(out_path.filename().string()) &&
      equivalent(folder, absolute(out_path).parent_path())) {
    fail("cannot write ", out_path.string(), ": that name belongs to the model being converted");
  }
}

}  // namespace

path resolve_model(const std::string& model) {
  return with_file_errors([&]() -> path {
    if (is_directory(path(model))) return resolve_folder(canonical(path(model)));
    if (store::is_present(model)) return model;
    const store::HubName name = require_hub_name(model);
    if (const auto stored = store::find_pulled(name)) return *stored;
    log_line("pulling ", model, ", which is not stored yet");
    return store::pull(name);
  });
}

path pull_model(const std::string& name) {
  const auto parsed = store::parse_hub_name(name);
  if (!parsed) fail("expected a Hugging Face name, owner/repo[:QUANT], found ", quote(name));
  return with_file_errors([&] { return store::pull(*parsed); });
}

void convert_model(const std::string& source, const path& out_path, const std::string& type_name) {
  const store::Encoder& encoder = store::encoder_named(type_name);
  // Opening it shows, before any download, that it can be written.
  { const OutputFile trial(out_path); }
  with_file_errors([&] {
    if (is_directory(path(source))) {
      const path folder = canonical(path(source));
      refuse_overwriting_input(folder, out_path);
      return store::convert_folder(folder, folder.filename(), encoder, out_path);
    }
    if (store::is_present(source)) {
      fail(source, " is a file; name the folder that holds config.json and the safetensors");
    }
    const store::HubName name = require_hub_name(source);
    if (!name.quant.empty()) fail("name the repository without a :QUANT, and use --type");
    store::convert_repository(name, encoder, out_path);
  });
}

}  // namespace isobit
