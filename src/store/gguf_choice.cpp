#include "store/gguf_choice.h"

#include <algorithm>

#include "base/fail.h"
#include "store/names.h"

namespace isobit::store {
namespace {

std::string upper_file_name(const std::string& path) {
  return upper_case(path.substr(path.rfind('/') + 1));
}

bool is_model(const std::string& path) {
  const std::string name = upper_file_name(path);
  return name.ends_with(".GGUF") && name.find("MMPROJ") == std::string::npos;
}

// Such as model-00001-of-00003.gguf.
bool is_split(const std::string& path) {
  std::string name = upper_file_name(path);
  std::replace_if(
      name.begin(), name.end(), [](char c) { return c >= '0' && c <= '9'; }, '0');
  return name.ends_with("-00000-OF-00000.GGUF");
}

// An underscore may come before the word but not after it, since Q4_K is not Q4_K_M.
bool has_word(const std::string& path, const std::string& word) {
  const std::string name = "-" + upper_file_name(path) + "-";
  for (const char before : {'-', '.', '_'}) {
    for (const char after : {'-', '.'}) {
      if (name.find(before + word + after) != std::string::npos) return true;
    }
  }
  return false;
}

}  // namespace

std::vector<std::string> gguf_names(const std::vector<FileStamp>& files) {
  std::vector<std::string> names;
  for (const FileStamp& file : files) {
    if (is_model(file.name)) names.push_back(file.name);
  }
  return names;
}

std::optional<FileStamp> choose_gguf(const std::vector<FileStamp>& files,
                                     const std::string& quant) {
  std::vector<FileStamp> whole;
  std::vector<FileStamp> parts;
  for (const FileStamp& file : files) {
    if (!is_model(file.name) || !has_word(file.name, quant)) continue;
    (is_split(file.name) ? parts : whole).push_back(file);
  }
  if (whole.size() > 1) {
    fail("several files are ", quant,
         "; put one's name after the colon: ", join(gguf_names(whole)));
  }
  if (!whole.empty()) return whole[0];
  if (!parts.empty()) fail(parts[0].name, " is part of a split GGUF, which is not supported");
  return std::nullopt;
}

}  // namespace isobit::store
