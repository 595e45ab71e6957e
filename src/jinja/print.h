#pragma once

#include "jinja/value.h"

// Values as Python prints them. Strings and numbers keep their trust. Brackets and quotes are never
// trusted, since the request chooses how many there are.
namespace isobit::jinja {

// Python's str.
Value to_string(const Value& value);
Text repr(const Value& value);

struct JsonStyle {
  bool ensure_ascii = false;
  bool sort_keys = false;
  std::optional<Text> indent;
  Text item_separator;
  Text key_separator;
};

// Python's json.dumps.
Text to_json(const Value& value, const JsonStyle& style);

}  // namespace isobit::jinja
