#include "jinja/access.h"

#include <algorithm>
#include <cstdlib>

#include "base/fail.h"
#include "jinja/builtins.h"

namespace isobit::jinja {
namespace {

std::optional<Value> find_item(const Value& owner, const Value& key) {
  if (owner.is(Kind::dict)) {
    const Value* found = is_hashable(key) ? owner.dict().find(key) : nullptr;
    return found != nullptr ? std::optional(*found) : std::nullopt;
  }
  if (!key.is_integral() || !(owner.is_indexed() || owner.is(Kind::string))) return {};
  const int64_t index = key.integer() + (key.integer() < 0 ? owner.length() : 0);
  if (index < 0 || index >= owner.length()) return {};
  return owner.is_indexed() ? owner.item(index) : get_slice(owner, index, index + 1, {});
}

void require_defined(const Value& owner) {
  if (owner.is(Kind::undefined)) owner.fail_expecting("something to look into");
}

}  // namespace

std::optional<Value> find_attribute(const Value& owner, const Value& name) {
  require_defined(owner);
  if (owner.is(Kind::object)) return owner.object().attribute(name);
  if (owner.is_group() && name.bytes() == "grouper") return owner.items()[0];
  if (owner.is_group() && name.bytes() == "list") return owner.items()[1];
  return find_method(owner, name);
}

Value get_attribute(const Value& owner, const Value& name) {
  std::optional<Value> found = find_attribute(owner, name);
  if (!found) found = find_item(owner, name);
  return found ? std::move(*found) : Value::undefined(name);
}

Value get_item(const Value& owner, const Value& key) {
  require_defined(owner);
  std::optional<Value> found = find_item(owner, key);
  if (!found && key.is(Kind::string)) found = find_attribute(owner, key);
  return found ? std::move(*found) : Value::undefined(key);
}

Value get_slice(const Value& owner, const Value& start, const Value& stop, const Value& step) {
  if (!owner.is_indexed() && !owner.is(Kind::string)) owner.fail_expecting("a list or a string");
  const int64_t length = owner.length();
  const int64_t stride =
      step.is(Kind::none) ? 1 : std::clamp(step.integer(), -length - 1, length + 1);
  if (stride == 0) fail("a slice's step cannot be zero");
  const int64_t lowest = stride < 0 ? -1 : 0;
  const int64_t highest = lowest + length;
  const auto place = [&](const Value& bound, int64_t fallback) {
    if (bound.is(Kind::none)) return fallback;
    return std::clamp(bound.integer() + (bound.integer() < 0 ? length : 0), lowest, highest);
  };
  const int64_t first = place(start, stride < 0 ? highest : lowest);
  const int64_t end = place(stop, stride < 0 ? lowest : highest);

  if (owner.is_indexed()) {
    const int64_t span = std::max<int64_t>(stride < 0 ? first - end : end - first, 0);
    return Value::slice(owner, {first, stride, (span + std::abs(stride) - 1) / std::abs(stride)});
  }
  const Text& text = owner.text();
  Text part;
  if (stride == 1) {
    part = text.slice(text.offset_of(first), text.offset_of(std::max(first, end)));
  } else {
    const Value characters = get_slice(to_items(owner), start, stop, step);
    for (const Value& character : characters.items()) part.append(character.text());
  }
  return Value(std::move(part)).with_safety(owner.safe());
}

}  // namespace isobit::jinja
