#pragma once

#include <span>

#include "jinja/object.h"

namespace isobit::jinja {

// A call's arguments, matched to parameters written as "old new count?". A question mark makes one
// optional, and a last parameter "*" leaves whatever else was passed in `rest`.
class Call {
 public:
  Call(std::string_view name, std::string_view parameters, Value subject, const Arguments& given);

  // None if it was left out.
  Value operator[](size_t index) const { return value_or(index, {}); }
  Value value_or(size_t index, const Value& fallback) const {
    return bound_[index].value_or(fallback);
  }
  // The fallback stands for none too.
  int64_t integer_or(size_t index, int64_t fallback) const;
  bool flag(size_t index) const { return (*this)[index].truthy(); }

  Value self;  // what is filtered, tested, or has its method called
  Arguments rest;

 private:
  std::vector<std::optional<Value>> bound_;
};

struct Builtin {
  std::string_view name;
  std::string_view parameters;
  Value (*run)(const Call& call);

  Value operator()(const Value& self, const Arguments& arguments) const;
};

const Builtin* find_builtin(std::span<const Builtin> table, std::string_view name);

// Each gives null for a name that it does not know.
const Builtin* find_scalar_filter(std::string_view name);
const Builtin* find_sequence_filter(std::string_view name);
const Builtin* find_filter(std::string_view name);
const Builtin* find_test(std::string_view name);

Value apply_filter(std::string_view name, const Value& self, const Arguments& arguments);
bool apply_test(std::string_view name, const Value& self, const Arguments& arguments);

// A method of a string, list or dict, bound to it.
std::optional<Value> find_method(const Value& self, const Value& name);

}  // namespace isobit::jinja
