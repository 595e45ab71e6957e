#include "jinja/from_json.h"

#include "io/json.h"
#include "io/text_file.h"

namespace isobit::jinja {
namespace {

Value untrusted(const std::string& text) {
  require_utf8(text, "a string");
  return Text(text, false);
}

}  // namespace

Value from_json(const Json& json) {
  if (json.is_string()) return untrusted(json.get_ref<const std::string&>());
  if (json.is_boolean()) return json.get<bool>();
  if (json.is_number_unsigned()) return Value(json.get<uint64_t>()).with_trust(false);
  if (json.is_number_integer()) return Value(json.get<int64_t>()).with_trust(false);
  if (json.is_number_float()) return Value(json.get<double>()).with_trust(false);
  if (is_long_integer(json)) return Value::long_integer(json.dump());
  if (json.is_array()) {
    Items items;
    items.reserve(json.size());
    for (const Json& item : json) items.push_back(from_json(item));
    return items;
  }
  if (!json.is_object()) return {};
  Dict dict;
  for (auto entry = json.begin(); entry != json.end(); ++entry) {
    dict.set(untrusted(entry.key()), from_json(entry.value()));
  }
  return dict;
}

}  // namespace isobit::jinja
