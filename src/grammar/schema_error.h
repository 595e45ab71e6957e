#pragma once

#include <string>
#include <utility>

#include "isobit/error.h"

namespace isobit {

// A part of a JSON Schema that is malformed or cannot be enforced.
class SchemaError : public Error {
 public:
  SchemaError(const std::string& message, std::string pointer, std::string name)
      : Error(message), schema(std::move(pointer)), keyword(std::move(name)) {}

  std::string schema;   // a JSON pointer into the document
  std::string keyword;  // of that schema; empty if the fault is the whole schema's
};

}  // namespace isobit
