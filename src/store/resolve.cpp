#include "store/resolve.h"

#include <sys/stat.h>

#include <algorithm>

#include "base/fail.h"
#include "base/output_file.h"
#include "io/sha256.h"
#include "store/convert.h"
#include "store/convert_gguf.h"
#include "store/disk.h"
#include "store/gguf_choice.h"
#include "store/pull.h"

namespace isobit::store {
namespace {

using std::filesystem::path;

// For `model`, which is no file or folder and is not stored. Throws if it was likely meant as one.
Recipe require_recipe(const std::string& model) {
  const std::optional<Recipe> recipe = Recipe::named(model);
  if (!recipe) fail("no such file or folder: ", quote(model), " (", advice_on_name(model), ")");
  const HubName& name = recipe->weights;
  const std::string repo = upper_case(name.repo);
  const bool looks_local =
      is_directory(path(name.owner)) || repo.ends_with(".GGUF") || repo.ends_with(".SAFETENSORS");
  if (looks_local && name.quant.empty() && !find_model(model)) {
    fail("no such file or folder: ", quote(model),
         " (if it is a Hugging Face name, pull it first)");
  }
  return *recipe;
}

StoredModel find_or_pull(const std::string& name, Reporter& reporter) {
  if (const std::optional<StoredModel> stored = find_model(name)) return *stored;
  if (const auto damaged = find_model(name, Damaged::include); damaged && !Recipe::named(name)) {
    fail(damaged->name, " is incomplete; `isobit check` says what is missing");
  }
  const Recipe recipe = require_recipe(name);
  reporter.note(concat("pulling ", name, ", which is not stored yet"));
  return pull(recipe, Freshness::cache_will_do, reporter);
}

std::vector<FileStamp> stamp_folder(const path& folder) {
  std::vector<FileStamp> files;
  std::vector<path> paths = paths_below(folder, 1);
  paths.push_back(folder / kPoolingFile);
  for (const path& file : paths) {
    const std::string name = file.lexically_relative(folder);
    struct stat status {};
    if (!is_conversion_input(name) || stat(file.c_str(), &status) != 0) continue;
    // Unlike the modification time, a copy cannot carry this over.
    const std::string changed =
        concat("ctime:", status.st_ctim.tv_sec, ":", status.st_ctim.tv_nsec);
    files.push_back({name, static_cast<uint64_t>(status.st_size), changed});
  }
  return files;
}

Entry entry_for(const path& folder) {
  // The same with or without a closing slash.
  const path whole = (weakly_canonical(absolute(folder)) / "").parent_path();
  const std::string id = Sha256().add(whole.string()).finish().substr(0, 16);
  return {Origin::folder, models_folder(Origin::folder) / id, kDefaultQuant};
}

StoredModel resolve_folder(const path& folder, Reporter& reporter) {
  if (!is_present(folder / "config.json")) {
    fail(folder.string(), " has no config.json; name a GGUF file or a Hugging Face model folder");
  }
  const Entry entry = entry_for(folder);
  const std::vector<FileStamp> inputs = stamp_folder(folder);
  const auto current = [&]() -> std::optional<StoredModel> {
    const auto manifest = entry.read();
    return manifest && manifest->inputs == inputs ? entry.model(Damaged::skip) : std::nullopt;
  };
  if (const auto model = current()) return *model;
  const FolderLock lock(entry.folder(), reporter);
  if (const auto model = current()) return *model;
  StoredModel model =
      store_conversion(entry, {folder, folder, true, inputs}, reporter, [&](const path& gguf) {
        convert_folder(folder, folder.filename(), encoder_named(kDefaultQuant), gguf, reporter);
      });
  reporter.note(concat("kept as ", model.gguf().string(), " for next time"));
  return model;
}

[[noreturn]] void refuse_output(const path& out_path) {
  fail("cannot write ", out_path.string(), ": that name belongs to the model being converted");
}

void convert_file(const path& source, const Encoder& encoder, const path& out_path,
                  Reporter& reporter) {
  if (source.extension() == ".safetensors") {
    fail(source.string(), " is a file; name the folder that holds config.json and the safetensors");
  }
  const auto whole_name = [](const path& file) { return unsplit_name(weakly_canonical(file)); };
  if (exists(out_path) && whole_name(source) == whole_name(out_path)) refuse_output(out_path);
  convert_gguf(source, encoder, out_path, reporter);
}

void convert_named(const std::string& name, const Encoder& encoder, const path& out_path,
                   Reporter& reporter) {
  // Safetensors are the better source, unless the name asks for a certain GGUF.
  const std::optional<StoredModel> stored = find_model(name);
  if (!stored || stored->origin != Origin::ollama) {
    const Recipe recipe = require_recipe(name);
    const bool names_a_gguf = recipe.catalog.tag.empty() && !recipe.weights.quant.empty();
    if (!names_a_gguf && convert_repository(recipe, encoder, out_path, reporter)) return;
  }
  convert_file(find_or_pull(name, reporter).gguf(), encoder, out_path, reporter);
}

}  // namespace

ResolvedModel resolve_model(const std::string& model, Reporter& reporter) {
  return with_file_errors([&]() -> ResolvedModel {
    const bool is_folder = is_directory(path(model));
    if (!is_folder && is_present(model)) return {model};
    const StoredModel stored = is_folder ? resolve_folder(canonical(path(model)), reporter)
                                         : find_or_pull(model, reporter);
    return {stored.gguf(), stored};
  });
}

void convert_model(const std::string& source, const path& out_path, const std::string& type_name,
                   Reporter& reporter) {
  const Encoder& encoder = encoder_named(type_name);
  // Opening it shows, before any download, that it can be written.
  { const OutputFile trial(out_path); }
  with_file_errors([&] {
    if (!is_present(source)) return convert_named(source, encoder, out_path, reporter);
    if (!is_directory(path(source))) return convert_file(source, encoder, out_path, reporter);
    const path folder = canonical(path(source));
    if (is_conversion_input(out_path.filename().string()) &&
        equivalent(folder, absolute(out_path).parent_path())) {
      refuse_output(out_path);
    }
    convert_folder(folder, folder.filename(), encoder, out_path, reporter);
  });
}

std::vector<StoredModel> list_converted_folders(Damaged damaged) {
  std::vector<StoredModel> models;
  for (const Entry& entry : Entry::all(Origin::folder)) {
    if (const auto model = entry.model(damaged)) models.push_back(*model);
  }
  return models;
}

std::optional<StoredModel> find_converted_folder(const path& folder) {
  if (folder.empty()) return std::nullopt;
  return with_file_errors([&] { return entry_for(folder).model(Damaged::include); });
}

void remove_converted_folder(const path& folder, Reporter& reporter) {
  with_file_errors([&] {
    const Entry entry = entry_for(folder);
    const FolderLock lock(entry.folder(), reporter);
    entry.remove();
  });
}

}  // namespace isobit::store
