#include "io/json_keys.h"

#include <algorithm>
#include <cctype>
#include <string>

#include "base/fail.h"
#include "io/json.h"

namespace isobit {
namespace {

// Shorter names are one slip from each other, as top_k and top_p are.
constexpr size_t kFewestLettersForSlips = 6;

std::string letters_of(std::string_view key) {
  std::string letters;
  for (const unsigned char c : key) {
    if (c != '_' && c != '-' && c != ' ') letters += static_cast<char>(std::tolower(c));
  }
  return letters;
}

// One letter added, dropped or changed, or two that changed places.
bool is_one_slip(std::string_view a, std::string_view b) {
  while (!a.empty() && !b.empty() && a.front() == b.front()) a = a.substr(1), b = b.substr(1);
  while (!a.empty() && !b.empty() && a.back() == b.back()) a.remove_suffix(1), b.remove_suffix(1);
  if (a.size() == 2 && b.size() == 2) return a[0] == b[1] && a[1] == b[0];
  return a.size() <= 1 && b.size() <= 1;
}

}  // namespace

bool is_misspelling(std::string_view key, std::string_view name) {
  if (key == name || key.size() > 2 * name.size() + 1 || key.starts_with('_')) return false;
  const std::string given = letters_of(key);
  const std::string meant = letters_of(name);
  return given == meant || (meant.size() >= kFewestLettersForSlips && is_one_slip(given, meant));
}

void refuse_misspelled_keys(const Json& object, std::string_view path,
                            std::span<const std::string_view> known) {
  if (!object.is_object()) return;
  for (const auto& [key, value] : object.get_ref<const Json::object_t&>()) {
    if (value.is_null() || std::ranges::find(known, key) != known.end()) continue;
    for (const std::string_view name : known) {
      if (!is_misspelling(key, name)) continue;
      const auto found = object.find(std::string(name));
      if (found != object.end() && !found->is_null()) continue;
      fail(path.empty() ? "the request" : path, " has the unknown key ", quote(key),
           "; did you mean ", quote(name), "?");
    }
  }
}

}  // namespace isobit
