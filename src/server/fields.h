#pragma once

#include <climits>
#include <optional>
#include <span>
#include <string>
#include <string_view>
#include <vector>

#include "io/json_fwd.h"
#include "isobit/token.h"

namespace isobit::server {

// A field that would change the answer, and that we do not support.
struct Unsupported {
  std::string_view name;
  // A JSON array of the values that ask for nothing, and so are accepted. Null always is.
  std::string_view neutral = "[]";
};

// Reads a JSON object of a request, which must outlive it. A null field counts as absent. One of
// the wrong type gets a 400 that names it in full. Fields that nobody reads are harmless.
class Fields {
 public:
  // `path` is the object's own, such as "messages[2]". Throws unless it is an object.
  explicit Fields(const Json& object, std::string path = "");

  const Json& json() const { return *object_; }
  const Json* find(std::string_view name) const;
  const Json& require(std::string_view name) const;

  std::optional<bool> flag(std::string_view name) const;
  // 3.0 counts as 3.
  std::optional<int> integer(std::string_view name, int lowest = INT_MIN,
                             int highest = INT_MAX) const;
  std::optional<double> number(std::string_view name) const;
  std::optional<std::string> text(std::string_view name) const;
  std::string required_text(std::string_view name) const;
  // One string, or an array of them.
  std::optional<std::vector<std::string>> texts(std::string_view name) const;
  // An empty one if it is absent.
  Fields object(std::string_view name) const;
  // An array of objects; none if it is absent.
  std::vector<Fields> objects(std::string_view name) const;
  // `value` is the field `name`, or a part of it, and must be an array of token ids.
  std::vector<Token> tokens_in(const Json& value, std::string_view name) const;

  void refuse(std::span<const Unsupported> fields) const;
  // Throws a 400: "<the field's path>: <problem>".
  [[noreturn]] void reject(std::string_view name, std::string_view problem) const;
  std::string path_of(std::string_view name) const;

 private:
  const Json* object_;
  std::string path_;
};

}  // namespace isobit::server
