#pragma once

#include <concepts>
#include <map>
#include <optional>
#include <vector>

#include "jinja/text.h"

namespace isobit::jinja {

class Dict;
class Object;
class Value;

using Items = std::vector<Value, Metered<Value>>;

// Python's types. Those from `list` to `iterator` hold Items.
enum class Kind : uint8_t {
  none,
  undefined,
  boolean,
  integer,
  real,
  string,
  list,
  tuple,
  range,
  dict_keys,
  dict_values,
  dict_items,
  iterator,
  dict,
  object
};

// Printing, comparing and freeing a value recurse, so none is made deeper than this.
inline constexpr int kMaxValueDepth = 256;

// The numbers of a range, or the places that a slice takes.
struct Stride {
  int64_t first = 0;
  int64_t step = 1;
  int64_t count = 0;
};

// Cheap to copy. Containers never change once made, so they cannot hold themselves.
class Value {
 public:
  Value() = default;
  template <std::integral Integer>
  Value(Integer number)
      : kind_(std::same_as<Integer, bool> ? Kind::boolean : Kind::integer),
        past_int64_(number > 0 && static_cast<int64_t>(number) < 0),
        integer_(static_cast<int64_t>(number)) {}
  Value(double number) : kind_(Kind::real), real_(number) {}
  Value(Text text);
  Value(Items items, Kind kind = Kind::list);
  Value(Dict dict);
  // `depth` is that of the values the object keeps for good.
  Value(std::shared_ptr<Object> object, int depth);

  // A string of the template's own.
  static Value literal(std::string_view text) { return Text(text, true); }
  // An integer of JSON's that is past 64 bits. It only prints, and equals itself.
  static Value long_integer(std::string_view digits);
  // These two make their items only when asked for all, since templates loop over a part of the
  // history for each message. `whole` is a list, tuple or range.
  static Value range(const Stride& numbers, bool trusted);
  static Value slice(const Value& whole, const Stride& places);
  // What a lookup of `name` gives when it finds nothing.
  static Value undefined(const Value& name);
  static Value undefined() { return undefined(Value()); }
  static Value pair(Value first, Value second);
  // A pair whose halves are also called `grouper` and `list`.
  static Value group(Value grouper, Value list);

  Kind kind() const { return kind_; }
  bool is(Kind kind) const { return kind_ == kind; }
  bool is_integral() const { return is(Kind::boolean) || is(Kind::integer); }
  bool is_number() const { return is_integral() || is(Kind::real); }
  bool is_indexed() const { return is(Kind::list) || is(Kind::tuple) || is(Kind::range); }
  bool has_items() const { return kind_ >= Kind::list && kind_ <= Kind::iterator; }
  bool is_iterable() const;
  bool is_long_integer() const { return is(Kind::integer) && data_; }
  // Whether it is or holds an object or an iterator, and so may look different later.
  bool may_change() const { return may_change_; }
  bool is_group() const { return group_; }
  int depth() const { return depth_; }
  std::string_view type_name() const;

  // Each throws, naming both types, if the value has another.
  int64_t integer() const;
  double real() const { return static_cast<double>(exact_number()); }
  long double exact_number() const;
  const Text& text() const;
  std::string_view bytes() const { return text().bytes(); }
  std::string_view long_digits() const;
  const Items& items() const;
  // Of a list, tuple or range that has it.
  Value item(int64_t index) const;
  // What a slice was taken from, and where, until its items have been made.
  std::optional<std::pair<Value, Stride>> slice_source() const;
  const Dict& dict() const;
  Object& object() const;
  [[noreturn]] void fail_expecting(std::string_view wanted) const;

  bool truthy() const;
  int64_t length() const;
  // Whether `other` is this very string, container or object.
  bool shares_with(const Value& other) const { return data_ && data_ == other.data_; }

  // Whether a number prints as trusted text.
  bool trusted() const { return trusted_; }
  Value with_trust(bool trusted) const;
  // A string marked by the `safe` filter makes `+` escape its other operand as HTML.
  bool safe() const { return safe_; }
  Value with_safety(bool safe) const;

 private:
  friend class Walk;

  void hold(int depth_inside);
  void hold(const Value& inner);

  Kind kind_ = Kind::none;
  bool past_int64_ = false;  // JSON has unsigned 64-bit integers; they only print and compare
  bool trusted_ = true;
  bool safe_ = false;
  bool group_ = false;
  bool may_change_ = false;
  int16_t depth_ = 0;
  union {
    int64_t integer_ = 0;
    double real_;
  };
  std::shared_ptr<void> data_;
};

// Keeps keys in the order first set.
class Dict {
 public:
  struct Entry {
    size_t hash;
    Value key;
    Value value;
  };

  // Both throw if the key is of a kind that Python cannot hash.
  const Value* find(const Value& key) const;
  void set(const Value& key, Value value);

  size_t size() const { return entries_.size(); }
  auto begin() const { return entries_.begin(); }
  auto end() const { return entries_.end(); }
  // `part` is dict_keys, dict_values or dict_items.
  Items list(Kind part) const;

 private:
  friend class Walk;

  // A key's hash, and its bytes if it is a string, since a request could make hashes collide.
  using Label = std::pair<size_t, std::string_view>;

  size_t position(const Value& key, size_t hash) const;

  std::vector<Entry, Metered<Entry>> entries_;
  // Empty while the entries are few.
  std::multimap<Label, size_t, std::less<>, Metered<std::pair<const Label, size_t>>> positions_;
};

// Steps through an iterable value. What it takes from an iterator is gone, as in Python.
class Walk {
 public:
  explicit Walk(Value source);
  std::optional<Value> next();

 private:
  Value source_;
  size_t at_ = 0;
};

Items to_items(const Value& iterable);

bool is_hashable(const Value& value);
bool equal(const Value& a, const Value& b);

}  // namespace isobit::jinja
