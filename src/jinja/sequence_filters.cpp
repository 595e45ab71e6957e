// Filters on lists, dicts and whatever else can be iterated over.

#include <algorithm>
#include <cmath>

#include "base/fail.h"
#include "jinja/access.h"
#include "jinja/builtins.h"
#include "jinja/numbers.h"
#include "jinja/operators.h"
#include "jinja/print.h"
#include "jinja/strings.h"

namespace isobit::jinja {
namespace {

Value generator(Items items) { return {std::move(items), Kind::iterator}; }

// Follows a path such as "function.name" or "0.id". A path of none leads to the item itself.
Value follow(Value item, const Value& path, const Value& fallback = {}) {
  if (path.is(Kind::none)) return item;
  const bool dotted = path.is(Kind::string);
  for (Value key : dotted ? split(path.text(), Value::literal("."), -1) : Items{path}) {
    if (dotted && key.truthy() && key.bytes().find_first_not_of("0123456789") == kNotFound) {
      key = parse_integer(key.bytes(), 10).value_or(0);
    }
    item = get_item(item, key);
    if (item.is(Kind::undefined) && !fallback.is(Kind::none)) item = fallback;
  }
  return item;
}

// What each item is compared by.
Items keys_of(const Items& items, const Value& path, bool case_sensitive,
              const Value& fallback = {}) {
  Items keys;
  for (const Value& item : items) {
    const Value key = follow(item, path, fallback);
    keys.push_back(key.is(Kind::string) && !case_sensitive ? recased(key.text(), Casing::lower)
                                                           : key);
  }
  return keys;
}

Value sort(const Call& call) {
  Items items = to_items(call.self);
  const Value paths = call[2];
  Items keys;
  for (const Value& item : items) {
    Items key;
    for (const Value& path :
         paths.is(Kind::string) ? split(paths.text(), Value::literal(","), -1) : Items{paths}) {
      key.push_back(follow(item, path));
    }
    keys.emplace_back(keys_of(key, {}, call.flag(1)));
  }
  sort_by_key(items, keys, call.flag(0));
  return items;
}

Value dictsort(const Call& call) {
  const Value by = call.value_or(1, Value::literal("key"));
  if (by.bytes() != "key" && by.bytes() != "value") fail("'dictsort' sorts by key or by value");
  Items entries = call.self.dict().list(Kind::dict_items);
  sort_by_key(entries, keys_of(entries, by.bytes() == "key" ? 0 : 1, call.flag(0)), call.flag(2));
  return entries;
}

Value group_by(const Call& call) {
  Items items = to_items(call.self);
  sort_by_key(items, keys_of(items, call[0], call.flag(2), call[1]), false);
  const Items keys = keys_of(items, call[0], call.flag(2), call[1]);
  Items groups;
  for (size_t at = 0; at < items.size();) {
    const size_t first = at;
    Items members{items[at++]};
    while (at < items.size() && equal(keys[at], keys[first])) members.push_back(items[at++]);
    groups.push_back(Value::group(follow(items[first], call[0], call[1]), std::move(members)));
  }
  return groups;
}

Value unique(const Call& call) {
  const Items items = to_items(call.self);
  const Items keys = keys_of(items, call[1], call.flag(0));
  Dict firsts;
  for (size_t at = 0; at < items.size(); ++at) {
    if (firsts.find(keys[at]) == nullptr) firsts.set(keys[at], items[at]);
  }
  return generator(firsts.list(Kind::dict_values));
}

template <Operator kBeats>
Value extreme(const Call& call) {
  const Items items = to_items(call.self);
  const Items keys = keys_of(items, call[1], call.flag(0));
  size_t best = 0;
  for (size_t at = 1; at < items.size(); ++at) {
    if (holds(kBeats, keys[at], keys[best])) best = at;
  }
  return items.empty() ? Value::undefined() : items[best];
}

Value sum(const Call& call) {
  Value total = call.value_or(1, 0);
  if (total.is(Kind::string)) fail("'sum' cannot add strings");
  // Python carries along what each addition of floats rounds away.
  double lost = 0;
  for (const Value& item : keys_of(to_items(call.self), call[0], true)) {
    const Value next = operate(Operator::add, total, item);
    if (total.is(Kind::real) && item.is(Kind::real)) {
      const bool total_leads = std::abs(total.real()) >= std::abs(item.real());
      lost +=
          (total_leads ? total : item).real() - next.real() + (total_leads ? item : total).real();
    }
    total = next;
  }
  return lost != 0 && std::isfinite(lost) ? operate(Operator::add, total, lost) : total;
}

Value join_items(const Call& call) {
  Items strings = keys_of(to_items(call.self), call[1], true);
  for (Value& string : strings) string = to_string(string);
  return joined(strings, to_string(call.value_or(0, Text())).text());
}

// Removes and returns the first argument, which the call must have.
Value take_first(Arguments& arguments, std::string_view what) {
  if (arguments.positional.empty()) fail("the filter needs the name of ", what);
  Value first = arguments.positional.front();
  arguments.positional.erase(arguments.positional.begin());
  return first;
}

Value map(const Call& call) {
  if (!call.self.truthy()) return generator({});
  Items items = to_items(call.self);
  if (call.rest.positional.empty()) {
    const Call by("map", "attribute default?", {}, call.rest);
    return generator(keys_of(items, by[0], true, by[1]));
  }
  Arguments arguments = call.rest;
  const Value filter = take_first(arguments, "a filter");
  for (Value& item : items) item = apply_filter(filter.bytes(), item, arguments);
  return generator(std::move(items));
}

template <bool kWanted, bool kByAttribute>
Value select(const Call& call) {
  if (!call.self.truthy()) return generator({});
  Arguments arguments = call.rest;
  const Value path = kByAttribute ? take_first(arguments, "an attribute") : Value();
  const bool by_truth = arguments.positional.empty();
  const Value test = by_truth ? Value() : take_first(arguments, "a test");
  Items kept;
  for (const Value& item : to_items(call.self)) {
    const Value tested = follow(item, path);
    const bool passes = by_truth ? tested.truthy() : apply_test(test.bytes(), tested, arguments);
    if (passes == kWanted) kept.push_back(item);
  }
  return generator(std::move(kept));
}

Value batch(const Call& call) {
  const int64_t size = call[0].integer();
  if (size <= 0) fail("'batch' needs a positive size");
  const Value items = to_items(call.self);
  Items batches;
  for (int64_t at = 0; at < items.length(); at += size) {
    Items one = get_slice(items, at, at + std::min(size, items.length()), {}).items();
    while (!call[1].is(Kind::none) && std::ssize(one) < size) one.push_back(call[1]);
    batches.emplace_back(std::move(one));
  }
  return generator(std::move(batches));
}

Value slice(const Call& call) {
  const int64_t count = call[0].integer();
  if (count <= 0) fail("'slice' needs a positive count");
  const Value items = to_items(call.self);
  Items slices;
  for (int64_t index = 0, at = 0; index < count; ++index) {
    const bool longer = index < items.length() % count;
    const int64_t end = at + items.length() / count + (longer ? 1 : 0);
    Items one = get_slice(items, at, end, {}).items();
    if (!longer && !call[1].is(Kind::none)) one.push_back(call[1]);
    slices.emplace_back(std::move(one));
    at = end;
  }
  return generator(std::move(slices));
}

Value reverse(const Call& call) {
  if (call.self.is(Kind::string)) {
    return Value(reversed(call.self.text())).with_safety(call.self.safe());
  }
  Items items = to_items(call.self);
  std::reverse(items.begin(), items.end());
  return {std::move(items), call.self.is(Kind::iterator) ? Kind::list : Kind::iterator};
}

Value last(const Call& call) {
  if (call.self.length() == 0) return Value::undefined();
  const bool indexed = call.self.is_indexed() || call.self.is(Kind::string);
  return get_item(indexed ? call.self : to_items(call.self), -1);
}

Value length(const Call& call) { return call.self.length(); }

constexpr Builtin kFilters[] = {
    {"batch", "linecount fill_with?", batch},
    {"count", "", length},
    {"dictsort", "case_sensitive? by? reverse?", dictsort},
    {"first", "",
     [](const Call& call) { return Walk(call.self).next().value_or(Value::undefined()); }},
    {"groupby", "attribute default? case_sensitive?", group_by},
    {"items", "",
     [](const Call& call) {
       if (call.self.is(Kind::undefined)) return generator({});
       return generator(call.self.dict().list(Kind::dict_items));
     }},
    {"join", "d? attribute?", join_items},
    {"last", "", last},
    {"length", "", length},
    {"list", "", [](const Call& call) -> Value { return to_items(call.self); }},
    {"map", "*", map},
    {"max", "case_sensitive? attribute?", extreme<Operator::greater>},
    {"min", "case_sensitive? attribute?", extreme<Operator::less>},
    {"reject", "*", select<false, false>},
    {"rejectattr", "*", select<false, true>},
    {"reverse", "", reverse},
    {"select", "*", select<true, false>},
    {"selectattr", "*", select<true, true>},
    {"slice", "slices fill_with?", slice},
    {"sort", "reverse? case_sensitive? attribute?", sort},
    {"sum", "attribute? start?", sum},
    {"unique", "case_sensitive? attribute?", unique},
};

}  // namespace

const Builtin* find_sequence_filter(std::string_view name) { return find_builtin(kFilters, name); }

}  // namespace isobit::jinja
