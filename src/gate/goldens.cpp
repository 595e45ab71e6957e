#include "gate/goldens.h"

#include "base/fail.h"
#include "base/output_file.h"
#include "io/json.h"
#include "io/sha256.h"

namespace isobit::gate {
namespace {

constexpr int kGoldensVersion = 1;

Json golden_json(const Reply& reply) {
  Json golden = {{"digest", reply.digest}};
  if (reply.tokens.empty()) return golden;
  golden["text"] = reply.text;
  golden["tokens"] = reply.tokens;
  golden["logprobs"] = reply.logprobs;
  if (reply.missed) golden["missed"] = true;
  return golden;
}

Reply golden_of(const Json& golden) {
  return {golden.value("text", ""), golden.value("tokens", std::vector<Token>()),
          golden.value("logprobs", std::vector<float>()), golden.value("digest", ""),
          golden.value("missed", false)};
}

// Of the values, so that a checkout's line ends do not matter.
std::string hash_of(const Json& goldens) { return Sha256().add(goldens.dump()).finish(); }

// A member on each line, so that a change shows as a short diff.
void write_members(const std::filesystem::path& path, const Json& object) {
  std::vector<std::string> lines;
  for (const auto& member : object.items()) {
    lines.push_back(concat("  ", Json(member.key()).dump(), ": ", member.value().dump()));
  }
  OutputFile file(path);
  file.write(concat("{\n", join(lines, ",\n"), "\n}\n"));
  file.commit();
}

}  // namespace

Goldens::Goldens(std::filesystem::path folder, Facts pins)
    : folder_(std::move(folder)), pins_(std::move(pins)) {}

void Goldens::load() {
  const std::filesystem::path path = folder_ / "manifest.json";
  if (!exists(path))
    fail("there are no goldens in ", folder_.string(), "; make them with --record");
  const Json manifest = read_json_file(path);
  const auto member = [&](const std::string& key) {
    return manifest.contains(key) ? manifest[key] : Json();
  };
  if (member("goldens_version") != kGoldensVersion) {
    fail(path.string(), ": expected goldens_version ", kGoldensVersion, ", found ",
         member("goldens_version").dump());
  }
  for (const auto& [key, value] : pins_) {
    if (member(key) == value) continue;
    fail("the goldens in ", folder_.string(), " do not match: their \"", key, "\" is ",
         member(key).dump(), ", and this run's \"", value, "\"");
  }
  const Json goldens = read_json_file(folder_ / "goldens.json");
  if (member("goldens") != hash_of(goldens)) {
    fail((folder_ / "goldens.json").string(), " has changed since it was recorded");
  }
  for (const auto& golden : goldens.items()) add(golden.key(), golden_of(golden.value()));
}

void Goldens::save(const Facts& recorder) {
  Goldens earlier(folder_, pins_);
  try {
    earlier.load();
  } catch (const Error&) {
    earlier.replies_.clear();
  }
  if (find(kBase) != nullptr) rename(new_base_path(), base_path());
  replies_.merge(earlier.replies_);

  Json goldens = Json::object();
  for (const auto& [name, reply] : replies_) goldens[name] = golden_json(reply);
  Json manifest = {{"goldens_version", kGoldensVersion}};
  for (const auto& [key, value] : pins_) manifest[key] = value;
  manifest["goldens"] = hash_of(goldens);
  for (const auto& [key, value] : recorder) manifest["recorded_with"][key] = value;
  write_members(folder_ / "goldens.json", goldens);
  write_members(folder_ / "manifest.json", manifest);
}

const Reply* Goldens::find(const std::string& name) const {
  const auto found = replies_.find(name);
  return found == replies_.end() ? nullptr : &found->second;
}

const Reply& Goldens::get(const std::string& name) const {
  if (const Reply* golden = find(name)) return *golden;
  fail("the goldens in ", folder_.string(), " lack ", quote(name), "; add it with --record",
       name == kBase ? " --base-logits" : "", ", or leave it out with --short or --phases");
}

std::string golden_text(const Reply& reply) { return golden_json(reply).dump(); }

Reply parse_golden(const std::string& text) { return golden_of(parse_json(text, "a golden")); }

}  // namespace isobit::gate
