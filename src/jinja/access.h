#pragma once

#include "jinja/value.h"

// Looking inside values. As in jinja2, a dot tries attributes and then items, brackets try items
// and then attributes, and what is not there is undefined.
namespace isobit::jinja {

Value get_attribute(const Value& owner, const Value& name);
Value get_item(const Value& owner, const Value& key);
// Without falling back on items.
std::optional<Value> find_attribute(const Value& owner, const Value& name);

// Each of the three may be none.
Value get_slice(const Value& owner, const Value& start, const Value& stop, const Value& step);

}  // namespace isobit::jinja
