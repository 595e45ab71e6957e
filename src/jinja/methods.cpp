// The methods of strings, lists and dicts.

#include <algorithm>

#include "base/fail.h"
#include "jinja/access.h"
#include "jinja/builtins.h"
#include "jinja/format.h"
#include "jinja/strings.h"

namespace isobit::jinja {
namespace {

template <Casing kCasing>
Value recase(const Call& call) {
  return recased(call.self.text(), kCasing);
}

template <Side kSide>
Value strip(const Call& call) {
  return stripped(call.self.text(), call[0], kSide);
}

template <Side kSide>
Value pad(const Call& call) {
  return padded(call.self.text(), call[0].integer(), call.value_or(1, Text(" ", false)).text(),
                kSide);
}

Value zero_fill(const Call& call) {
  const Text& text = call.self.text();
  const int sign = text.bytes().starts_with('-') || text.bytes().starts_with('+') ? 1 : 0;
  Text out = text.slice(0, sign);
  out.append(padded(text.slice(sign, text.size()), std::max<int64_t>(call[0].integer(), 1) - sign,
                    Text("0", true), Side::left));
  return out;
}

// The part of a string or list that a search's second and third arguments select.
struct Window {
  explicit Window(const Call& call) : start(call.integer_or(1, 0)) {
    const int64_t length = call.self.length();
    if (start < 0) start = std::max<int64_t>(start + length, 0);
    const int64_t end = call.integer_or(2, length);
    exists = start <= (end < 0 ? std::max<int64_t>(end + length, 0) : std::min(end, length));
    part = start == 0 && end == length ? call.self : get_slice(call.self, start, end, {});
  }

  int64_t start;
  bool exists;  // not even the empty string is found where the start lies past the end
  Value part;
};

template <Side kSide>
bool has_affix(const Text& text, const Value& affix) {
  spend_on_bytes(affix.text().size());
  return kSide == Side::left ? text.bytes().starts_with(affix.bytes())
                             : text.bytes().ends_with(affix.bytes());
}

template <Side kSide>
Value has_any_affix(const Call& call) {
  const Window window(call);
  for (const Value& affix : call[0].is(Kind::tuple) ? to_items(call[0]) : Items{call[0]}) {
    if (has_affix<kSide>(window.part.text(), affix)) return window.exists;
  }
  return false;
}

template <Side kSide>
Value remove_affix(const Call& call) {
  const Text& text = call.self.text();
  const size_t size = has_affix<kSide>(text, call[0]) ? call[0].text().size() : 0;
  return kSide == Side::left ? text.slice(size, text.size()) : text.slice(0, text.size() - size);
}

template <Side kFrom>
size_t find_from(const Text& text, const Text& part) {
  return kFrom == Side::left ? find(text.bytes(), part.bytes()) : find_last(text, part);
}

template <Side kFrom, bool kRequired>
Value search(const Call& call) {
  const Window window(call);
  const size_t at = find_from<kFrom>(window.part.text(), call[0].text());
  if (window.exists && at != kNotFound)
    return window.start + window.part.text().slice(0, at).length();
  if (kRequired) fail(quote(call[0].bytes()), " is not in the string");
  return -1;
}

Value count_parts(const Call& call) {
  const Window window(call);
  if (call[0].text().empty()) return window.exists ? window.part.length() + 1 : 0;
  return split(window.part.text(), call[0], -1).size() - 1;
}

template <Side kFrom>
Value partition(const Call& call) {
  const Text& text = call.self.text();
  if (call[0].text().empty()) fail("the separator is empty");
  size_t begin = find_from<kFrom>(text, call[0].text());
  size_t end = begin + call[0].text().size();
  if (begin == kNotFound) begin = end = kFrom == Side::left ? text.size() : 0;
  return {Items{text.slice(0, begin), text.slice(begin, end), text.slice(end, text.size())},
          Kind::tuple};
}

// What a string marked safe takes in is escaped.
Value taken_in(const Call& call, const Value& string) {
  return call.self.safe() ? html_escaped(string) : string;
}

Value join_strings(const Call& call) {
  Items strings = to_items(call[0]);
  for (Value& string : strings) string = taken_in(call, string);
  return joined(strings, call.self.text());
}

template <bool (*kPasses)(char32_t)>
Value all_chars(const Call& call) {
  const std::string_view text = call.self.bytes();
  for (size_t at = 0; at < text.size();) {
    if (!kPasses(read_char(text, at))) return false;
  }
  return !text.empty();
}

template <bool (*kInCase)(char32_t)>
Value all_cased_chars(const Call& call) {
  const std::string_view text = call.self.bytes();
  bool any = false;
  for (size_t at = 0; at < text.size();) {
    const char32_t c = read_char(text, at);
    if (is_cased(c) && !kInCase(c)) return false;
    any = any || is_cased(c);
  }
  return any;
}

constexpr Builtin kStringMethods[] = {
    {"capitalize", "", recase<Casing::capitalize>},
    {"center", "width fillchar?", pad<Side::both>},
    {"count", "sub start? end?", count_parts},
    {"endswith", "suffix start? end?", has_any_affix<Side::right>},
    {"find", "sub start? end?", search<Side::left, false>},
    {"format", "*", [](const Call& call) -> Value { return brace_format(call.self, call.rest); }},
    {"index", "sub start? end?", search<Side::left, true>},
    {"isalnum", "", all_chars<is_alphanumeric>},
    {"isalpha", "", all_chars<is_letter>},
    {"isascii", "",
     [](const Call& call) -> Value { return call.self.length() == std::ssize(call.self.text()); }},
    {"isdecimal", "", all_chars<is_decimal>},
    {"isdigit", "", all_chars<is_digit>},
    {"islower", "", all_cased_chars<is_lowercase>},
    {"isspace", "", all_chars<is_space>},
    {"isupper", "", all_cased_chars<is_uppercase>},
    {"join", "iterable", join_strings},
    {"ljust", "width fillchar?", pad<Side::right>},
    {"lower", "", recase<Casing::lower>},
    {"lstrip", "chars?", strip<Side::left>},
    {"partition", "sep", partition<Side::left>},
    {"removeprefix", "prefix", remove_affix<Side::left>},
    {"removesuffix", "suffix", remove_affix<Side::right>},
    {"replace", "old new count?",
     [](const Call& call) -> Value {
       return replaced(call.self.text(), call[0].text(), taken_in(call, call[1]).text(),
                       call.integer_or(2, -1));
     }},
    {"rfind", "sub start? end?", search<Side::right, false>},
    {"rindex", "sub start? end?", search<Side::right, true>},
    {"rjust", "width fillchar?", pad<Side::left>},
    {"rpartition", "sep", partition<Side::right>},
    {"rsplit", "sep? maxsplit?",
     [](const Call& call) -> Value {
       return split_from_right(call.self.text(), call[0], call.integer_or(1, -1));
     }},
    {"rstrip", "chars?", strip<Side::right>},
    {"split", "sep? maxsplit?",
     [](const Call& call) -> Value {
       return split(call.self.text(), call[0], call.integer_or(1, -1));
     }},
    {"splitlines", "keepends?",
     [](const Call& call) -> Value { return split_lines(call.self.text(), call.flag(0)); }},
    {"startswith", "prefix start? end?", has_any_affix<Side::left>},
    {"strip", "chars?", strip<Side::both>},
    {"swapcase", "", recase<Casing::swap>},
    {"title", "", recase<Casing::title>},
    {"upper", "", recase<Casing::upper>},
    {"zfill", "width", zero_fill},
};

Value index_of_item(const Call& call) {
  const Window window(call);
  for (int64_t at = 0; at < window.part.length(); ++at) {
    if (equal(window.part.items()[at], call[0])) return window.start + at;
  }
  fail("the item is not in the ", call.self.type_name());
}

Value count_items(const Call& call) {
  return std::count_if(call.self.items().begin(), call.self.items().end(),
                       [&](const Value& item) { return equal(item, call[0]); });
}

Value copy(const Call& call) { return call.self; }

constexpr Builtin kListMethods[] = {
    {"copy", "", copy},
    {"count", "value", count_items},
    {"index", "value start? stop?", index_of_item},
};

template <Kind kPart>
Value view(const Call& call) {
  return {call.self.dict().list(kPart), kPart};
}

constexpr Builtin kDictMethods[] = {
    {"copy", "", copy},
    {"get", "key default?",
     [](const Call& call) {
       const Value* found = call.self.dict().find(call[0]);
       return found != nullptr ? *found : call[1];
     }},
    {"items", "", view<Kind::dict_items>},
    {"keys", "", view<Kind::dict_keys>},
    {"values", "", view<Kind::dict_values>},
};

struct Methods {
  std::span<const Builtin> supported;
  // Python has these too, so taking them for undefined would be wrong.
  std::span<const std::string_view> unsupported;
  // jinja2's sandbox makes these undefined, even where a dict has such a key.
  std::span<const std::string_view> mutating;
};

Methods methods_of(const Value& self) {
  using Names = std::string_view[];
  static constexpr Names kOfStrings = {"casefold",     "encode",    "expandtabs",  "format_map",
                                       "isidentifier", "isnumeric", "isprintable", "istitle",
                                       "maketrans",    "translate"};
  static constexpr Names kOfNumbers = {"bit_length", "denominator", "imag",
                                       "is_integer", "numerator",   "real"};
  static constexpr Names kOfDicts = {"fromkeys"};
  static constexpr Names kChangingDicts = {"clear", "pop", "popitem", "setdefault", "update"};
  if (self.is(Kind::string)) return {kStringMethods, kOfStrings, {}};
  if (self.is(Kind::dict)) return {kDictMethods, kOfDicts, kChangingDicts};
  if (self.is_number()) return {{}, kOfNumbers, {}};
  return self.is_indexed() ? Methods{kListMethods, {}, {}} : Methods{};
}

// The strings that come of a string marked safe are marked too.
Value marked_safe(const Value& result) {
  if (!result.has_items()) return result.with_safety(true);
  Items parts = result.items();
  for (Value& part : parts) part = part.with_safety(true);
  return {std::move(parts), result.kind()};
}

}  // namespace

std::optional<Value> find_method(const Value& self, const Value& name) {
  const Methods methods = methods_of(self);
  const auto among = [&](std::span<const std::string_view> names) {
    return std::find(names.begin(), names.end(), name.bytes()) != names.end();
  };
  if (among(methods.mutating)) return Value::undefined(name);
  if (among(methods.unsupported)) {
    fail("the ", self.type_name(), " attribute ", quote(name.bytes()), " is not supported");
  }
  const Builtin* method = find_builtin(methods.supported, name.bytes());
  if (method == nullptr) return {};
  return make_function(
      [self, method](const Arguments& arguments) {
        const Value result = (*method)(self, arguments);
        return self.safe() ? marked_safe(result) : result;
      },
      self.depth());
}

}  // namespace isobit::jinja
