#pragma once

#include "jinja/value.h"

namespace isobit::jinja {

enum class Operator : uint8_t {
  add,
  subtract,
  multiply,
  divide,
  floor_divide,
  modulo,
  power,
  concatenate,
  equal,
  not_equal,
  less,
  less_equal,
  greater,
  greater_equal,
  in,
  not_in
};

Value operate(Operator op, const Value& a, const Value& b);
// For the operators from `equal` on.
bool holds(Operator op, const Value& a, const Value& b);

// Sorts `items` stably, each by the key at its place in `keys`.
void sort_by_key(Items& items, const Items& keys, bool descending);

}  // namespace isobit::jinja
