#pragma once

#include <map>
#include <string>
#include <string_view>

#include "base/fail.h"
#include "grammar/schema_error.h"
#include "io/json_fwd.h"

namespace isobit {

// Finds a JSON Schema's parts, by reference and for error messages. Nothing is ever fetched.
class SchemaDocument {
 public:
  // `root` must outlive it.
  explicit SchemaDocument(const Json& root) : root_(&root) {}

  // What the "$ref" of `schema` names. The first call reads the whole, adding its steps to `work`.
  const Json& follow(const Json& schema, const std::string& reference, size_t& work);

  // Throws a SchemaError, "<the path of the schema's keyword>: <cause>". The keyword may be empty.
  [[noreturn]] void refuse(const Json& schema, std::string_view keyword,
                           std::string_view cause) const;

  // Runs `work`, and blames the keyword for any Error.
  template <class Work>
  auto blaming(const Json& schema, std::string_view keyword, Work&& work) const {
    try {
      return work();
    } catch (const Error& error) {
      refuse(schema, keyword, error.what());
    }
  }

 private:
  // Returns how many values it has read.
  size_t index(const Json& schema, const std::string* base);

  const Json* root_;
  std::map<std::string, const Json*> named_;         // by "$id", or that and "#" and an anchor
  std::map<const Json*, const std::string*> bases_;  // of the schemas that have a "$ref"
};

}  // namespace isobit
