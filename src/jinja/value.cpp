#include "jinja/value.h"

#include <algorithm>
#include <array>

#include "base/fail.h"
#include "jinja/object.h"
#include "jinja/unicode.h"

namespace isobit::jinja {
namespace {

// Items yet to be made.
struct Deferred {
  Value source;  // what is sliced, or for a range a number with the trust of its own
  Stride stride;

  Value item(int64_t index) const {
    // The product may wrap, though the sum fits.
    const auto at = static_cast<int64_t>(stride.first + static_cast<uint64_t>(index) * stride.step);
    return source.is_indexed() ? source.items()[at] : Value(at).with_trust(source.trusted());
  }
};

struct Sequence {
  Items items;
  size_t taken = 0;  // of an iterator
  std::shared_ptr<const Deferred> deferred;

  size_t size() const { return deferred ? deferred->stride.count : items.size(); }
  Value item(int64_t index) const { return deferred ? deferred->item(index) : items[index]; }
};

Sequence& sequence_in(const std::shared_ptr<void>& data) {
  return *static_cast<Sequence*>(data.get());
}

bool equal_dicts(const Dict& a, const Dict& b) {
  return a.size() == b.size() && std::all_of(a.begin(), a.end(), [&](const Dict::Entry& entry) {
           const Value* other = b.find(entry.key);
           return other != nullptr && equal(entry.value, *other);
         });
}

}  // namespace

Value::Value(Text text) : kind_(Kind::string), data_(make_metered<Text>(std::move(text))) {}

Value::Value(Items items, Kind kind) : kind_(kind), may_change_(kind == Kind::iterator) {
  hold(0);
  for (const Value& item : items) hold(item);
  data_ = make_metered<Sequence>(Sequence{std::move(items)});
}

Value::Value(Dict dict) : kind_(Kind::dict) {
  hold(0);
  for (const Dict::Entry& entry : dict) {
    hold(entry.key);
    hold(entry.value);
  }
  data_ = make_metered<Dict>(std::move(dict));
}

Value::Value(std::shared_ptr<Object> object, int depth)
    : kind_(Kind::object), may_change_(true), data_(std::move(object)) {
  hold(depth);
}

void Value::hold(int depth_inside) {
  if (depth_inside >= kMaxValueDepth) fail("a value nests deeper than ", kMaxValueDepth, " levels");
  depth_ = std::max<int16_t>(depth_, depth_inside + 1);
}

void Value::hold(const Value& inner) {
  hold(inner.depth_);
  may_change_ = may_change_ || inner.may_change_;
}

Value Value::long_integer(std::string_view digits) {
  Value value = Text(digits, false);
  value.kind_ = Kind::integer;
  value.past_int64_ = true;
  value.trusted_ = false;
  return value;
}

Value Value::range(const Stride& numbers, bool trusted) {
  Value value(Items(), Kind::range);
  sequence_in(value.data_).deferred =
      make_metered<Deferred>(Deferred{Value(0).with_trust(trusted), numbers});
  return value;
}

Value Value::slice(const Value& whole, const Stride& places) {
  whole.items();  // so that slices of slices form no chain
  Value value(Items(), whole.kind_);
  value.depth_ = whole.depth_;
  value.may_change_ = whole.may_change_;
  sequence_in(value.data_).deferred = make_metered<Deferred>(Deferred{whole, places});
  return value;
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
  if (past_int64_ && !is_long_integer()) return static_cast<uint64_t>(integer_);
  return integer();
}

std::string_view Value::long_digits() const {
  return is_long_integer() ? static_cast<const Text*>(data_.get())->bytes() : std::string_view();
}

const Text& Value::text() const {
  if (!is(Kind::string)) fail_expecting("a string");
  return *static_cast<const Text*>(data_.get());
}

const Items& Value::items() const {
  if (!has_items()) fail_expecting("a list");
  Sequence& sequence = sequence_in(data_);
  if (sequence.deferred) {
    Items made;
    made.reserve(sequence.size());
    spend(sequence.size());
    for (size_t index = 0; index < sequence.size(); ++index) made.push_back(sequence.item(index));
    sequence = {std::move(made)};
  }
  return sequence.items;
}

Value Value::item(int64_t index) const { return sequence_in(data_).item(index); }

std::optional<std::pair<Value, Stride>> Value::slice_source() const {
  const Deferred* deferred = is_indexed() ? sequence_in(data_).deferred.get() : nullptr;
  if (deferred == nullptr || !deferred->source.is_indexed()) return {};
  return std::pair(deferred->source, deferred->stride);
}

const Dict& Value::dict() const {
  if (!is(Kind::dict)) fail_expecting("a dict");
  return *static_cast<const Dict*>(data_.get());
}

Object& Value::object() const { return *static_cast<Object*>(data_.get()); }

bool Value::truthy() const {
  if (is_number()) return is_long_integer() || exact_number() != 0;
  if (is(Kind::iterator) || is(Kind::object)) return true;
  return !is(Kind::none) && length() > 0;
}

int64_t Value::length() const {
  if (is(Kind::undefined)) return 0;
  if (is(Kind::string)) return text().length();
  if (is(Kind::dict)) return static_cast<int64_t>(dict().size());
  if (!has_items() || is(Kind::iterator)) fail_expecting("something with a length");
  return static_cast<int64_t>(sequence_in(data_).size());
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

Walk::Walk(Value source) : source_(std::move(source)) {
  if (!source_.is_iterable()) source_.fail_expecting("something to iterate over");
}

std::optional<Value> Walk::next() {
  spend();
  if (source_.has_items()) {
    Sequence& sequence = sequence_in(source_.data_);
    size_t& at = source_.is(Kind::iterator) ? sequence.taken : at_;
    if (at < sequence.size()) return sequence.item(at++);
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

bool equal(const Value& a, const Value& b) {
  spend();
  if (a.is_integral() && b.is_integral() && (a.is_long_integer() || b.is_long_integer())) {
    return a.long_digits() == b.long_digits();
  }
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
