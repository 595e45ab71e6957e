#include "jinja/format.h"

#include <cmath>

#include "base/fail.h"
#include "jinja/numbers.h"
#include "jinja/print.h"
#include "jinja/strings.h"

namespace isobit::jinja {
namespace {

// How to lay out one value.
struct Field {
  Text fill{" ", false};
  char align = 0;  // one of <>^=, or 0 for the type's own
  char sign = 0;
  char grouping = 0;
  int64_t width = 0;
  int64_t precision = -1;
  char type = 0;
};

class Scanner {
 public:
  explicit Scanner(const Value& pattern) : text_(pattern.text()) {
    if (pattern.safe()) fail("formatting a string marked safe is not supported");
  }

  bool done() const { return at_ == text_.size(); }
  // The next byte if it is one of `choices`, or else 0.
  char take(std::string_view choices) {
    spend();
    return !done() && choices.find(text_.bytes()[at_]) != kNotFound ? text_.bytes()[at_++] : '\0';
  }
  Text take_until(std::string_view stops) {
    const size_t begin = at_;
    at_ = std::min(text_.bytes().find_first_of(stops, at_), text_.size());
    spend((at_ - begin) / 8);
    return text_.slice(begin, at_);
  }
  Text last_taken() const { return text_.slice(at_ - 1, at_); }

  void take_alignment(Field& field) {
    if (done()) return;
    const size_t begin = at_;
    read_char(text_.bytes(), at_);
    field.align = take("<>^=");
    if (field.align != 0) {
      field.fill = text_.slice(begin, at_ - 1);
    } else {
      at_ = begin;
      field.align = take("<>^=");
    }
  }
  int64_t take_number() {
    int64_t number = 0;
    while (const char digit = take("0123456789")) {
      number = number * 10 + (digit - '0');
      require_text_size(number);
    }
    return number;
  }

  [[noreturn]] void refuse() const {
    fail("the format ", quote(text_.bytes()), " is malformed or not supported");
  }

 private:
  const Text& text_;
  size_t at_ = 0;
};

Text aligned(const Text& text, const Field& field, char usual) {
  const char align = field.align != 0 ? field.align : usual;
  const int64_t left = align == '^' ? (field.width + text.length()) / 2 : 0;
  return padded(padded(text, left, field.fill, Side::left), field.width, field.fill,
                align == '>' ? Side::left : Side::right);
}

Text format_string(const Text& text, const Field& field) {
  if (field.precision < 0) return aligned(text, field, '<');
  return aligned(text.slice(0, text.offset_of(field.precision)), field, '<');
}

std::string unsigned_digits(const Value& number, const Field& field) {
  const double size = std::abs(number.real());
  const int64_t precision = field.precision < 0 ? 6 : field.precision;
  switch (field.type | 0x20) {
    case 'e':
      return real_digits(size, std::chars_format::scientific, precision);
    case 'f':
      return real_digits(size, std::chars_format::fixed, precision);
    case 'g':
      return real_digits(size, std::chars_format::general, precision);
    case '%':
      return real_digits(size * 100, std::chars_format::fixed, precision) + "%";
    default:
      break;
  }
  if (field.precision >= 0) fail("a precision is supported only for the types e, f, g, s and %");
  if (field.type == 0 && number.is(Kind::real)) return number_repr(size);
  const int base = (field.type | 0x20) == 'x' ? 16
                   : field.type == 'o'        ? 8
                   : field.type == 'b'        ? 2
                                              : 10;
  const auto bits = static_cast<uint64_t>(number.integer());
  return integer_digits(number.integer() < 0 ? -bits : bits, base);
}

Text format_number(const Value& number, const Field& field) {
  std::string digits = unsigned_digits(number, field);
  if (field.grouping != 0) {
    if (field.align == '=' || std::string_view("xXob").find(field.type) != kNotFound) {
      fail("grouping is supported only for decimals that are not padded with zeros");
    }
    const size_t whole = std::min(digits.find_first_not_of("0123456789"), digits.size());
    for (size_t at = whole; at > 3; at -= 3) digits.insert(at - 3, 1, field.grouping);
  }
  Text body(digits, number.trusted());
  if (field.type >= 'A' && field.type <= 'Z') body = recased(body, Casing::upper);
  const bool negative = std::signbit(number.real()) && !std::isnan(number.real());
  Text out(negative            ? "-"
           : field.sign == '+' ? "+"
           : field.sign == ' ' ? " "
                               : "",
           number.trusted());
  if (field.align == '=') body = padded(body, field.width - out.length(), field.fill, Side::left);
  out.append(body);
  return aligned(out, field, '>');
}

Field read_percent_field(Scanner& scanner) {
  Field field{.align = '>'};
  std::optional<Text> zero;
  while (const char flag = scanner.take("-+ 0")) {
    if (flag == '-') field.align = '<';
    if (flag == '0') zero = scanner.last_taken();
    if (flag == '+' || (flag == ' ' && field.sign == 0)) field.sign = flag;
  }
  field.width = scanner.take_number();
  if (scanner.take(".") != 0) field.precision = scanner.take_number();
  field.type = scanner.take("srdioxXeEfFgG");
  if (field.type == 0) scanner.refuse();
  if (zero && field.align == '>' && field.type != 's' && field.type != 'r') {
    field.fill = *zero;
    field.align = '=';
  }
  return field;
}

Text format_percent_field(const Value& value, const Field& field) {
  if (field.type == 's') return format_string(to_string(value).text(), field);
  if (field.type == 'r') return format_string(repr(value), field);
  if (field.type != 'd' && field.type != 'i') return format_number(value, field);
  return format_number(Value(truncated(value)).with_trust(value.trusted()), field);
}

Text format_by_spec(const Value& value, const Value& spec) {
  if (spec.text().empty()) return to_string(value).text();
  const bool is_string = value.is(Kind::string);
  Scanner scanner(spec);
  Field field{.fill = {}};
  scanner.take_alignment(field);
  if (!is_string) field.sign = scanner.take("+- ");
  if (scanner.take("0") != 0) {
    if (field.fill.empty()) field.fill = scanner.last_taken();
    if (field.align == 0 && !is_string) field.align = '=';
  }
  if (field.fill.empty()) field.fill = Field().fill;
  field.width = scanner.take_number();
  if (!is_string) field.grouping = scanner.take(",_");
  if (scanner.take(".") != 0) field.precision = scanner.take_number();
  field.type = scanner.take(is_string ? "s" : "dboxXeEfFgG%");
  if (!scanner.done() || (is_string && field.align == '=')) scanner.refuse();
  return is_string ? format_string(value.text(), field) : format_number(value, field);
}

const Value& value_at(const Items& values, size_t index) {
  if (index >= values.size()) fail("too few values for the format");
  return values[index];
}

const Value& value_named(const Dict& values, const Value& name) {
  const Value* found = values.find(name);
  if (found == nullptr) fail("the format has no value for ", quote(name.bytes()));
  return *found;
}

}  // namespace

Text percent_format(const Value& pattern, const Value& values) {
  const Items in_order = values.is(Kind::tuple) ? values.items() : Items{values};
  size_t used = 0;
  Scanner scanner(pattern);
  Text out = scanner.take_until("%");
  for (; scanner.take("%") != 0; out.append(scanner.take_until("%"))) {
    if (scanner.take("%") != 0) {
      out.append(scanner.last_taken());
    } else if (scanner.take("(") != 0) {
      const Value& value = value_named(values.dict(), scanner.take_until(")"));
      scanner.take(")");
      out.append(format_percent_field(value, read_percent_field(scanner)));
    } else {
      out.append(format_percent_field(value_at(in_order, used++), read_percent_field(scanner)));
    }
  }
  const bool may_go_unused =
      values.is(Kind::dict) || values.is(Kind::list) || values.is(Kind::undefined);
  if (used < in_order.size() && !may_go_unused) fail("too many values for the format");
  return out;
}

Text brace_format(const Value& pattern, const Arguments& arguments) {
  size_t used = 0;
  Scanner scanner(pattern);
  Text out = scanner.take_until("{}");
  for (char brace = 0; (brace = scanner.take("{}")) != 0; out.append(scanner.take_until("{}"))) {
    if (scanner.take({&brace, 1}) != 0) {
      out.append(scanner.last_taken());
      continue;
    }
    const Value name = scanner.take_until("!:{}.[");
    const char conversion = scanner.take("!") != 0 ? scanner.take("rs") : '\0';
    const Value spec = scanner.take(":") != 0 ? scanner.take_until("{}") : Text();
    if (brace == '}' || scanner.take("}") == 0) scanner.refuse();
    const std::optional<int64_t> index = name.truthy() ? parse_integer(name.bytes(), 10) : used++;
    Value value =
        index ? value_at(arguments.positional, *index) : value_named(arguments.keywords, name);
    if (conversion != 0) value = conversion == 'r' ? repr(value) : to_string(value);
    out.append(format_by_spec(value, spec));
  }
  return out;
}

}  // namespace isobit::jinja
