#include "server/fields.h"

#include <algorithm>
#include <cmath>

#include "base/fail.h"
#include "io/json.h"
#include "server/http_error.h"

namespace isobit::server {
namespace {

bool is_whole(const Json& value, double lowest, double highest) {
  if (!value.is_number()) return false;
  const double number = value.get<double>();
  return number == std::trunc(number) && number >= lowest && number <= highest;
}

std::string expected(std::string_view kind, const Json& found) {
  return concat("expected ", kind, ", found ",
                found.is_number() ? found.dump() : found.type_name());
}

template <class Value>
std::optional<Value> read(const Fields& fields, std::string_view name, std::string_view kind,
                          bool (Json::*is_right)() const noexcept) {
  const Json* value = fields.find(name);
  if (value == nullptr) return std::nullopt;
  if (!(value->*is_right)()) fields.reject(name, expected(kind, *value));
  return value->get<Value>();
}

}  // namespace

Fields::Fields(const Json& object, std::string path) : object_(&object), path_(std::move(path)) {
  if (object.is_object()) return;
  throw HttpError(400, concat(path_, ": ", expected("an object", object)), "", path_);
}

const Json* Fields::find(std::string_view name) const {
  const auto found = object_->find(std::string(name));
  return found == object_->end() || found->is_null() ? nullptr : &*found;
}

const Json& Fields::require(std::string_view name) const {
  const Json* value = find(name);
  if (value == nullptr) reject(name, "is required");
  return *value;
}

std::optional<bool> Fields::flag(std::string_view name) const {
  return read<bool>(*this, name, "true or false", &Json::is_boolean);
}

std::optional<int> Fields::integer(std::string_view name, int lowest, int highest) const {
  const Json* value = find(name);
  if (value == nullptr) return std::nullopt;
  if (!is_whole(*value, lowest, highest)) {
    reject(name, expected(concat("a whole number from ", lowest, " to ", highest), *value));
  }
  return value->get<int>();
}

std::optional<double> Fields::number(std::string_view name) const {
  return read<double>(*this, name, "a number", &Json::is_number);
}

std::optional<std::string> Fields::text(std::string_view name) const {
  return read<std::string>(*this, name, "a string", &Json::is_string);
}

std::string Fields::required_text(std::string_view name) const {
  require(name);
  return text(name).value_or("");
}

std::optional<std::vector<std::string>> Fields::texts(std::string_view name) const {
  const Json* value = find(name);
  if (value == nullptr) return std::nullopt;
  if (value->is_object()) reject(name, expected("a string or an array of them", *value));
  std::vector<std::string> all;
  // A value that is no array is its own only item.
  for (const Json& item : *value) {
    if (!item.is_string()) reject(name, expected("a string or an array of them", item));
    all.push_back(item.get<std::string>());
  }
  return all;
}

Fields Fields::object(std::string_view name) const {
  static const Json kEmpty = Json::object();
  const Json* value = find(name);
  return Fields(value != nullptr ? *value : kEmpty, path_of(name));
}

std::vector<Fields> Fields::objects(std::string_view name) const {
  const Json* value = find(name);
  if (value == nullptr) return {};
  if (!value->is_array()) reject(name, expected("an array", *value));
  std::vector<Fields> all;
  for (const Json& item : *value)
    all.emplace_back(item, concat(path_of(name), '[', all.size(), ']'));
  return all;
}

std::vector<Token> Fields::tokens_in(const Json& value, std::string_view name) const {
  if (!value.is_array()) reject(name, expected("an array of token ids", value));
  std::vector<Token> tokens;
  for (const Json& item : value) {
    if (!is_whole(item, 0, INT_MAX)) reject(name, expected("a token id", item));
    tokens.push_back(item.get<Token>());
  }
  return tokens;
}

void Fields::refuse(std::span<const Unsupported> fields) const {
  for (const Unsupported& field : fields) {
    const Json* value = find(field.name);
    if (value == nullptr) continue;
    const Json neutral = parse_json(field.neutral, field.name);
    if (std::find(neutral.begin(), neutral.end(), *value) != neutral.end()) continue;
    const std::string path = path_of(field.name);
    throw HttpError(400,
                    concat(path, ": is not supported, and ignoring it would change the answer"),
                    "unsupported_parameter", path);
  }
}

void Fields::reject(std::string_view name, std::string_view problem) const {
  throw HttpError(400, concat(path_of(name), ": ", problem), "", path_of(name));
}

std::string Fields::path_of(std::string_view name) const {
  return concat(path_, path_.empty() ? "" : ".", name);
}

}  // namespace isobit::server
