#include "grammar/schema_document.h"

#include <charconv>

#include "grammar/limits.h"
#include "io/json.h"

namespace isobit {
namespace {

constexpr size_t kNowhere = std::string::npos;
constexpr size_t kMostNames = 10'000;

// Neither has a fragment.
std::string resolve_uri(const std::string& base, std::string_view reference) {
  if (reference.empty()) return base;
  if (reference.find(':') < reference.find('/')) return std::string(reference);
  if (reference.starts_with('/')) {
    const size_t host = base.find("//");
    return concat(base.substr(0, host == kNowhere ? 0 : base.find('/', host + 2)), reference);
  }
  if (reference.starts_with("./")) reference.remove_prefix(2);
  return concat(base.substr(0, base.rfind('/') + 1), reference);
}

std::string percent_decoded(std::string_view text) {
  std::string decoded;
  for (size_t at = 0; at < text.size(); ++at) {
    auto byte = static_cast<uint8_t>(text[at]);
    if (byte == '%' && at + 2 < text.size()) {
      at = std::from_chars(&text[at + 1], &text[at + 2] + 1, byte, 16).ptr - text.data() - 1;
    }
    decoded += static_cast<char>(byte);
  }
  return decoded;
}

bool find_path(const Json& value, const Json& wanted, Json::json_pointer& path) {
  if (&value == &wanted) return true;
  if (!value.is_structured()) return false;
  for (const auto& item : value.items()) {
    path.push_back(item.key());
    if (find_path(item.value(), wanted, path)) return true;
    path.pop_back();
  }
  return false;
}

}  // namespace

size_t SchemaDocument::index(const Json& schema, const std::string* base) {
  size_t count = 1;
  if (schema.is_array()) {
    for (const Json& item : schema) count += index(item, base);
  }
  if (!schema.is_object()) return count;
  const auto text = [&](const char* keyword) {
    const auto value = schema.find(keyword);
    return value != schema.end() && value->is_string() ? value->get<std::string>() : "";
  };
  const std::string id = text("$id");
  if (const std::string uri = id.substr(0, id.find('#')); !uri.empty()) {
    const auto [entry, is_new] = named_.emplace(resolve_uri(*base, uri), &schema);
    if (!is_new && *entry->second != schema) refuse(schema, "$id", "another schema has this id");
    if (entry->first.size() > kMaxPatternBytes) refuse(schema, "$id", "it is too long");
    base = &entry->first;
  }
  // Before 2019, an anchor was an id that began with "#".
  const std::string anchor = id.starts_with('#') ? id.substr(1) : text("$anchor");
  if (!anchor.empty()) named_.emplace(*base + '#' + anchor, &schema);
  if (named_.size() > kMostNames) fail("the JSON Schema has over ", kMostNames, " ids and anchors");
  if (schema.contains("$ref")) bases_[&schema] = base;

  for (const auto& [keyword, value] : schema.get_ref<const Json::object_t&>()) {
    if (keyword == "properties" || keyword == "patternProperties" || keyword == "$defs" ||
        keyword == "definitions") {
      for (const Json& part : value) count += index(part, base);
    } else if (keyword != "const" && keyword != "enum" && keyword != "default" &&
               keyword != "examples") {
      count += index(value, base);
    }
  }
  return count;
}

const Json& SchemaDocument::follow(const Json& schema, const std::string& reference, size_t& work) {
  if (named_.empty()) work += index(*root_, &named_.emplace("", root_).first->first);
  const size_t hash = reference.find('#');
  const std::string fragment = hash == kNowhere ? "" : percent_decoded(reference.substr(hash + 1));
  const bool is_pointer = fragment.empty() || fragment.starts_with('/');
  const auto base = bases_.find(&schema);
  const std::string uri =
      resolve_uri(base == bases_.end() ? "" : *base->second, reference.substr(0, hash));
  const auto named = named_.find(is_pointer ? uri : uri + '#' + fragment);
  const std::string missing = quote(reference) + " is not in this schema";
  if (named == named_.end()) refuse(schema, "$ref", missing);
  try {
    return named->second->at(Json::json_pointer(is_pointer ? fragment : ""));
  } catch (const Json::exception&) {
    refuse(schema, "$ref", missing);
  }
}

void SchemaDocument::refuse(const Json& schema, std::string_view keyword,
                            std::string_view cause) const {
  Json::json_pointer path;
  find_path(*root_, schema, path);
  const std::string pointer = path.to_string();
  if (!keyword.empty()) path.push_back(std::string(keyword));
  // A key may hold a line break, and the message is one line.
  const std::string shown = Json('#' + path.to_string()).dump();
  throw SchemaError(concat("JSON Schema at ", shown.substr(1, shown.size() - 2), ": ", cause),
                    pointer, std::string(keyword));
}

}  // namespace isobit
