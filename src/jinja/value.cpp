#include "jinja/value.h"

#include <algorithm>
#include <array>

#include "base/fail.h"
#include "jinja/object.h"
#include "jinja/unicode.h"

namespace isobit::jinja {
namespace {

struct Sequence {
  Items items;
  size_t taken = 0;  // of an iterator
};

std::optional<size_t> hash_of(const Value& value) {
  spend();
  if (value.is_number()) return std::hash<double>()(value.real());
  if (value.is(Kind::string)) {
    spend_on_bytes(value.text().size());
    return std::hash<std::string_view>()(value.bytes());
  }
  if (value.is(Kind::tuple)) {
    size_t hash = 0;
    for (const Value& item : value.items()) {
      const std::optional<size_t> part = hash_of(item);
      if (!part) return {};
      hash = hash * 31 + *part;
    }
    return hash;
  }
  const bool unhashable = value.is(Kind::list) || value.is(Kind::dict) ||
                          value.is(Kind::dict_keys) || value.is(Kind::dict_items);
  return unhashable ? std::nullopt : std::optional<size_t>(0);
}

size_t required_hash(const Value& key) {
  const std::optional<size_t> hash = hash_of(key);
  if (!hash) fail("a ", key.type_name(), " cannot be a key");
  return *hash;
}

bool equal_dicts(const Dict& a, const Dict& b) {
  return a.size() == b.size() && std::all_of(a.begin(), a.end(), [&](const Dict::Entry& entry) {
           const Value* other = b.find(entry.key);
           return other != nullptr && equal(entry.value, *other);
         });
}

}  // namespace

Value::Value(Text text) : kind_(Kind::string), data_(make_metered<Text>(std::move(text))) {}

Value::Value(Items items, Kind kind) : kind_(kind) {
  hold(0);
  for (const Value& item : items) hold(item.depth_);
  data_ = make_metered<Sequence>(Sequence{std::move(items)});
}

Value::Value(Dict dict) : kind_(Kind::dict) {
  hold(0);
  for (const Dict::Entry& entry : dict) hold(std::max(entry.key.depth_, entry.value.depth_));
  data_ = make_metered<Dict>(std::move(dict));
}

Value::Value(std::shared_ptr<Object> object, int depth)
    : kind_(Kind::object), data_(std::move(object)) {
  hold(depth);
}

void Value::hold(int depth_inside) {
  if (depth_inside >= kMaxValueDepth) fail("a value nests deeper than ", kMaxValueDepth, " levels");
  depth_ = std::max<int16_t>(depth_, depth_inside + 1);
}

Value Value::undefined(const Value& name) {
  Value value;
  value.kind_ = Kind::undefined;
  if (name.is(Kind::string)) value.data_ = name.data_;
  return value;
}

Value Value::pair(Value first, Value second) {
  return {Items{std::move(first), std::move(second)}, Kind::tuple};
}

Value Value::group(Value grouper, Value list) {
  Value value = pair(std::move(grouper), std::move(list));
  value.group_ = true;
  return value;
}

bool Value::is_iterable() const {
  return has_items() || is(Kind::string) || is(Kind::dict) || is(Kind::undefined);
}

std::string_view Value::type_name() const {
  static constexpr std::array<std::string_view, 14> kNames = {
      "none",  "undefined", "boolean",   "integer",     "float",      "string",    "list",
      "tuple", "range",     "dict_keys", "dict_values", "dict_items", "generator", "dict"};
  return is(Kind::object) ? object().type_name() : kNames[static_cast<size_t>(kind_)];
}

void Value::fail_expecting(std::string_view wanted) const {
  if (is(Kind::undefined) && data_) {
    fail(quote(static_cast<const Text*>(data_.get())->bytes()), " is undefined");
  }
  fail("expected ", wanted, ", got ", type_name());
}

int64_t Value::integer() const {
  if (!is_integral()) fail_expecting("an integer");
  if (past_int64_) fail("integers past 64 bits are not supported");
  return integer_;
}

long double Value::exact_number() const {
  if (is(Kind::real)) return real_;
  if (!is_integral()) fail_expecting("a number");
  if (past_int64_) return static_cast<uint64_t>(integer_);
  return integer_;
}

const Text& Value::text() const {
  if (!is(Kind::string)) fail_expecting("a string");
  return *static_cast<const Text*>(data_.get());
}

const Items& Value::items() const {
  if (!has_items()) fail_expecting("a list");
  return static_cast<const Sequence*>(data_.get())->items;
}

const Dict& Value::dict() const {
  if (!is(Kind::dict)) fail_expecting("a dict");
  return *static_cast<const Dict*>(data_.get());
}

Object& Value::object() const { return *static_cast<Object*>(data_.get()); }

bool Value::truthy() const {
  if (is_number()) return exact_number() != 0;
  if (is(Kind::iterator) || is(Kind::object)) return true;
  return !is(Kind::none) && length() > 0;
}

int64_t Value::length() const {
  if (is(Kind::undefined)) return 0;
  if (is(Kind::string)) return text().length();
  if (is(Kind::dict)) return static_cast<int64_t>(dict().size());
  if (!has_items() || is(Kind::iterator)) fail_expecting("something with a length");
  return static_cast<int64_t>(items().size());
}

Value Value::with_trust(bool trusted) const {
  Value value = *this;
  value.trusted_ = trusted;
  return value;
}

Value Value::with_safety(bool safe) const {
  Value value = *this;
  value.safe_ = safe && is(Kind::string);
  return value;
}

size_t Dict::position(const Value& key, size_t hash) const {
  spend(entries_.size() / 32);
  const auto found = std::find_if(begin(), end(), [&](const Entry& entry) {
    return entry.hash == hash && equal(entry.key, key);
  });
  return found - begin();
}

const Value* Dict::find(const Value& key) const {
  const size_t at = position(key, required_hash(key));
  return at < size() ? &entries_[at].value : nullptr;
}

void Dict::set(const Value& key, Value value) {
  const size_t hash = required_hash(key);
  const size_t at = position(key, hash);
  if (at == size()) entries_.push_back({hash, key, {}});
  entries_[at].value = std::move(value);
}

Items Dict::list(Kind part) const {
  Items items;
  for (const Entry& entry : entries_) {
    if (part == Kind::dict_items) {
      items.push_back(Value::pair(entry.key, entry.value));
    } else {
      items.push_back(part == Kind::dict_keys ? entry.key : entry.value);
    }
  }
  return items;
}

Walk::Walk(Value source) : source_(std::move(source)) {
  if (!source_.is_iterable()) source_.fail_expecting("something to iterate over");
}

std::optional<Value> Walk::next() {
  spend();
  if (source_.has_items()) {
    auto& sequence = *static_cast<Sequence*>(source_.data_.get());
    size_t& at = source_.is(Kind::iterator) ? sequence.taken : at_;
    if (at < sequence.items.size()) return sequence.items[at++];
  } else if (source_.is(Kind::dict)) {
    if (at_ < source_.dict().size()) return source_.dict().entries_[at_++].key;
  } else if (source_.is(Kind::string) && at_ < source_.text().size()) {
    const size_t begin = at_;
    read_char(source_.bytes(), at_);
    return source_.text().slice(begin, at_);
  }
  return {};
}

Items to_items(const Value& iterable) {
  Items items;
  Walk walk(iterable);
  while (std::optional<Value> item = walk.next()) items.push_back(std::move(*item));
  return items;
}

bool is_hashable(const Value& value) { return hash_of(value).has_value(); }

bool equal(const Value& a, const Value& b) {
  spend();
  if (a.is_number() && b.is_number()) return a.exact_number() == b.exact_number();
  if (a.kind() != b.kind()) return false;
  if (a.is(Kind::none) || a.is(Kind::undefined) || a.shares_with(b)) return true;
  if (a.is(Kind::string)) {
    spend_on_bytes(std::min(a.text().size(), b.text().size()));
    return a.bytes() == b.bytes();
  }
  if (a.is_indexed()) {
    return std::equal(a.items().begin(), a.items().end(), b.items().begin(), b.items().end(),
                      equal);
  }
  if (a.is(Kind::dict_keys) || a.is(Kind::dict_items)) {
    fail("comparing two ", a.type_name(), " is not supported");
  }
  return a.is(Kind::dict) && equal_dicts(a.dict(), b.dict());
}

}  // namespace isobit::jinja
