#include "fidelity/logit_dump.h"

#include <charconv>
#include <utility>

#include "base/fail.h"
#include "base/output_file.h"

namespace isobit {
namespace {

namespace fs = std::filesystem;

constexpr std::string_view kPrefix = "step_";

std::string step_name(unsigned step) { return concat(kPrefix, step, ".bin"); }

bool is_step_name(std::string_view name) {
  if (!name.starts_with(kPrefix)) return false;
  unsigned step = 0;
  std::from_chars(name.data() + kPrefix.size(), name.data() + name.size(), step);
  return name == step_name(step);
}

}  // namespace

LogitDump::LogitDump(fs::path folder) : folder_(std::move(folder)) {
  std::error_code error;
  fs::create_directories(folder_, error);
  if (error) fail("cannot make the dump folder ", quote(folder_.string()), ": ", error.message());
  // Only making a file proves that one can be made. It is never committed, so it vanishes.
  const OutputFile probe(folder_ / step_name(0));
}

int LogitDump::remove_earlier_steps() const {
  int removed = 0;
  try {
    for (const auto& entry : fs::directory_iterator(folder_)) {
      if (is_step_name(entry.path().filename().string()) && entry.is_regular_file()) {
        fs::remove(entry.path());
        ++removed;
      }
    }
  } catch (const fs::filesystem_error& error) {
    fail("cannot replace the earlier dump in ", folder_.string(), ": ", error.code().message());
  }
  return removed;
}

void LogitDump::write(int step, std::span<const float> logits) const {
  OutputFile file(folder_ / step_name(step));
  file.write(Bytes(reinterpret_cast<const uint8_t*>(logits.data()), logits.size_bytes()));
  file.commit();
}

std::vector<fs::path> list_steps(const fs::path& folder) {
  std::vector<fs::path> steps;
  std::error_code error;
  for (const auto& entry : fs::directory_iterator(folder, error)) {
    if (!is_step_name(entry.path().filename().string())) continue;
    steps.push_back(folder / step_name(steps.size()));
    if (!exists(steps.back())) fail(steps.back().string(), " is missing, though later steps exist");
  }
  if (error) fail("cannot read ", folder.string(), ": ", error.message());
  if (steps.empty()) fail(folder.string(), " holds no ", step_name(0));
  return steps;
}

}  // namespace isobit
