#include "io/json_shape.h"

#include <vector>

#include "base/fail.h"

namespace isobit {

size_t require_json_within(std::string_view text, std::string_view what, size_t most_depth,
                           size_t most_keys) {
  std::vector<size_t> keys;  // so far, in each value that is open
  size_t values = 1;
  bool in_string = false;
  for (size_t at = 0; at < text.size(); ++at) {
    const char c = text[at];
    if (in_string) {
      at += c == '\\' ? 1 : 0;
      in_string = c != '"';
    } else if (c == '"') {
      in_string = true;
    } else if (c == '[' || c == '{') {
      if (keys.size() == most_depth) fail(what, " nests deeper than ", most_depth, " levels");
      keys.push_back(0);
      ++values;
    } else if (c == ',') {
      ++values;
    } else if ((c == ']' || c == '}') && !keys.empty()) {
      keys.pop_back();
    } else if (c == ':' && !keys.empty() && ++keys.back() > most_keys) {
      fail(what, " has an object of more than ", most_keys, " keys");
    }
    if (values > kMaxJsonValues) {
      fail(what, " holds more than ", kMaxJsonValues, " values, counting each [] and {} twice");
    }
  }
  return values;
}

}  // namespace isobit
