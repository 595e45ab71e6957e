// Filters on strings, numbers and single values.

#include <cmath>

#include "base/fail.h"
#include "jinja/access.h"
#include "jinja/builtins.h"
#include "jinja/format.h"
#include "jinja/numbers.h"
#include "jinja/operators.h"
#include "jinja/print.h"
#include "jinja/strings.h"

namespace isobit::jinja {
namespace {

// A string that is marked safe if the filtered one was.
Value like_self(const Call& call, Text text) {
  return Value(std::move(text)).with_safety(call.self.safe());
}

// A number that is trusted if what it was made from is.
Value number_from_self(const Call& call, const Value& number) {
  const Value& self = call.self;
  return number.with_trust(self.is(Kind::string) ? self.text().wholly_trusted() : self.trusted());
}

template <Casing kCasing>
Value recase(const Call& call) {
  return like_self(call, recased(to_string(call.self).text(), kCasing));
}

// Unlike the method, the filter starts words only after space, a hyphen or an opening bracket.
Value title(const Call& call) {
  const Value string = to_string(call.self);
  const Text& text = string.text();
  const auto parts_words = [](char32_t c) {
    return is_space(c) || std::u32string_view(U"-({[<").find(c) != kNotFound;
  };
  Text out;
  for (size_t at = 0; at < text.size();) {
    const size_t begin = at;
    const bool in_word = !parts_words(read_char(text.bytes(), at));
    const size_t second = at;
    for (size_t next = at;
         in_word && at < text.size() && !parts_words(read_char(text.bytes(), next));) {
      at = next;
    }
    out.append(recased(text.slice(begin, second), Casing::upper));
    out.append(recased(text.slice(second, at), Casing::lower));
  }
  return out;
}

Text indentation(const Value& width) {
  return width.is(Kind::string) ? width.text() : repeated(Text(" ", false), width.integer());
}

Value indent(const Call& call) {
  const Text margin = indentation(call.value_or(0, 4));
  Text text = call.self.text();
  text.append("\n", false);
  const Items lines = split_lines(text, false);
  Text out;
  for (const Value& line : lines) {
    const bool first = &line == lines.data();
    if (!first) out.append("\n", false);
    if (first ? call.flag(1) : line.truthy() || call.flag(2)) out.append(margin);
    out.append(line.text());
  }
  return like_self(call, std::move(out));
}

Value truncate(const Call& call) {
  const int64_t length = call.integer_or(0, 255);
  const Value ending = call.value_or(2, Value::literal("..."));
  const int64_t leeway = call.integer_or(3, 5);
  if (length < ending.length() || leeway < 0) fail("'truncate' has no room for its ending");
  if (call.self.length() - leeway <= length) return call.self;
  Value kept = get_slice(call.self, 0, length - ending.length(), {});
  if (!call.flag(1))
    kept = like_self(call, split_from_right(kept.text(), Value::literal(" "), 1)[0].text());
  return operate(Operator::add, kept, ending);
}

Value word_count(const Call& call) {
  const Value string = to_string(call.self);
  int64_t count = 0;
  bool in_word = false;
  for (size_t at = 0; at < string.text().size();) {
    const char32_t c = read_char(string.bytes(), at);
    const bool of_word = c == '_' || is_alphanumeric(c);
    count += of_word && !in_word ? 1 : 0;
    in_word = of_word;
  }
  return count;
}

Value format(const Call& call) {
  const Arguments& values = call.rest;
  const bool named = values.keywords.size() > 0;
  if (named && !values.positional.empty())
    fail("'format' takes values by place or by name, not both");
  return percent_format(to_string(call.self),
                        named ? Value(values.keywords) : Value(values.positional, Kind::tuple));
}

// transformers' filter, which leaves HTML alone and keys in their order.
Value tojson(const Call& call) {
  JsonStyle style{.ensure_ascii = call.flag(0), .sort_keys = call.flag(3)};
  if (!call[1].is(Kind::none)) style.indent = indentation(call[1]);
  style.item_separator = Text(style.indent ? "," : ", ", false);
  style.key_separator = Text(": ", false);
  if (!call[2].is(Kind::none)) {
    const Items separators = to_items(call[2]);
    if (separators.size() != 2) fail("'tojson' needs two separators");
    style.item_separator = separators[0].text();
    style.key_separator = separators[1].text();
  }
  return to_json(call.self, style);
}

std::optional<double> to_real(const Value& value) {
  if (value.is(Kind::string)) return parse_real(value.bytes());
  if (value.is_number() || value.is(Kind::undefined)) return value.real();
  return {};
}

Value to_float(const Call& call) {
  const std::optional<double> real = to_real(call.self);
  return real ? number_from_self(call, *real) : call.value_or(0, 0.0);
}

Value to_int(const Call& call) {
  if (call.self.is(Kind::integer)) return call.self;
  if (call.self.is(Kind::boolean)) return number_from_self(call, call.self.integer());
  if (call.self.is(Kind::string)) {
    const std::optional<int64_t> whole = parse_integer(call.self.bytes(), call.integer_or(1, 10));
    if (whole) return number_from_self(call, *whole);
  }
  const std::optional<double> real = to_real(call.self);
  return real && std::isfinite(*real) ? number_from_self(call, truncated(*real))
                                      : call.value_or(0, 0);
}

Value absolute(const Call& call) {
  const Value& self = call.self;
  return operate(Operator::multiply, self, std::signbit(self.real()) ? -1 : 1);
}

Value round(const Call& call) {
  const int64_t precision = call.integer_or(0, 0);
  const Value method = call.value_or(1, Value::literal("common"));
  if (method.bytes() == "common") {
    if (call.self.is_integral() && precision >= 0)
      return number_from_self(call, call.self.integer());
    const std::string digits = real_digits(call.self.real(), std::chars_format::fixed, precision);
    return number_from_self(call, parse_real(digits).value_or(0));
  }
  if (method.bytes() != "ceil" && method.bytes() != "floor") {
    fail("'round' knows the methods common, ceil and floor");
  }
  const Value scale = operate(Operator::power, 10, precision);
  const double scaled = call.self.real() * scale.real();
  const int64_t whole =
      truncated(method.bytes() == "ceil" ? std::ceil(scaled) : std::floor(scaled));
  return number_from_self(call, operate(Operator::divide, whole, scale));
}

Value with_default(const Call& call) {
  const bool missing = call.self.is(Kind::undefined) || (call.flag(1) && !call.self.truthy());
  return missing ? call.value_or(0, Text()) : call.self;
}

Value escape(const Call& call) { return html_escaped(to_string(call.self)); }

constexpr Builtin kFilters[] = {
    {"abs", "", absolute},
    {"attr", "name",
     [](const Call& call) {
       return find_attribute(call.self, call[0]).value_or(Value::undefined(call[0]));
     }},
    {"capitalize", "", recase<Casing::capitalize>},
    {"center", "width?",
     [](const Call& call) {
       return like_self(call, padded(to_string(call.self).text(), call.integer_or(0, 80),
                                     Text(" ", false), Side::both));
     }},
    {"d", "default_value? boolean?", with_default},
    {"default", "default_value? boolean?", with_default},
    {"e", "", escape},
    {"escape", "", escape},
    {"float", "default?", to_float},
    {"forceescape", "",
     [](const Call& call) { return html_escaped(to_string(call.self).with_safety(false)); }},
    {"format", "*", format},
    {"indent", "width? first? blank?", indent},
    {"int", "default? base?", to_int},
    {"lower", "", recase<Casing::lower>},
    {"replace", "old new count?",
     [](const Call& call) -> Value {
       return replaced(to_string(call.self).text(), to_string(call[0]).text(),
                       to_string(call[1]).text(), call.integer_or(2, -1));
     }},
    {"round", "precision? method?", round},
    {"safe", "", [](const Call& call) { return to_string(call.self).with_safety(true); }},
    {"string", "", [](const Call& call) { return to_string(call.self); }},
    {"title", "", title},
    {"tojson", "ensure_ascii? indent? separators? sort_keys?", tojson},
    {"trim", "chars?",
     [](const Call& call) {
       return like_self(call, stripped(to_string(call.self).text(), call[0], Side::both));
     }},
    {"truncate", "length? killwords? end? leeway?", truncate},
    {"upper", "", recase<Casing::upper>},
    {"wordcount", "", word_count},
};

}  // namespace

const Builtin* find_scalar_filter(std::string_view name) { return find_builtin(kFilters, name); }

}  // namespace isobit::jinja
