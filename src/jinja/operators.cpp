#include "jinja/operators.h"

#include <algorithm>
#include <cmath>
#include <compare>
#include <numeric>

#include "base/fail.h"
#include "jinja/format.h"
#include "jinja/print.h"
#include "jinja/strings.h"

namespace isobit::jinja {
namespace {

[[noreturn]] void fail_operands(std::string_view verb, const Value& a, const Value& b) {
  for (const Value* operand : {&a, &b}) {
    if (operand->is(Kind::undefined)) operand->fail_expecting("a value");
  }
  fail("cannot ", verb, " ", a.type_name(), " and ", b.type_name());
}

bool is_list_or_tuple(const Value& value) { return value.is(Kind::list) || value.is(Kind::tuple); }

std::partial_ordering order(const Value& a, const Value& b) {
  spend();
  if (a.is_number() && b.is_number()) return a.exact_number() <=> b.exact_number();
  if (a.is(Kind::string) && b.is(Kind::string)) {
    spend_on_bytes(std::min(a.text().size(), b.text().size()));
    return a.bytes() <=> b.bytes();
  }
  if (a.kind() != b.kind() || !is_list_or_tuple(a)) fail_operands("compare", a, b);
  const auto [in_a, in_b] =
      std::mismatch(a.items().begin(), a.items().end(), b.items().begin(), b.items().end(), equal);
  if (in_a == a.items().end() || in_b == b.items().end()) return a.length() <=> b.length();
  return order(*in_a, *in_b);
}

bool contains(const Value& container, const Value& item) {
  if (container.is(Kind::string)) return find(container.bytes(), item.bytes()) != kNotFound;
  if (container.is(Kind::dict)) return container.dict().find(item) != nullptr;
  Walk walk(container);
  while (const std::optional<Value> candidate = walk.next()) {
    if (equal(*candidate, item)) return true;
  }
  return false;
}

int64_t integer_arithmetic(Operator op, int64_t a, int64_t b) {
  int64_t result = 1;
  bool overflow = false;
  if (op == Operator::add) {
    overflow = __builtin_add_overflow(a, b, &result);
  } else if (op == Operator::subtract) {
    overflow = __builtin_sub_overflow(a, b, &result);
  } else if (op == Operator::multiply) {
    overflow = __builtin_mul_overflow(a, b, &result);
  } else if (op == Operator::power) {
    for (; b > 0 && !overflow; b /= 2) {
      overflow = (b % 2 == 1 && __builtin_mul_overflow(result, a, &result)) ||
                 (b > 1 && __builtin_mul_overflow(a, a, &a));
    }
  } else if (b == -1) {  // the one divisor that can overflow
    return op == Operator::modulo ? 0 : integer_arithmetic(Operator::subtract, 0, a);
  } else {
    const bool rounded_up = a % b != 0 && (a < 0) != (b < 0);
    result = op == Operator::modulo ? a % b + (rounded_up ? b : 0) : a / b - (rounded_up ? 1 : 0);
  }
  if (overflow) fail("integers past 64 bits are not supported");
  return result;
}

double real_arithmetic(Operator op, double a, double b) {
  if (op == Operator::add) return a + b;
  if (op == Operator::subtract) return a - b;
  if (op == Operator::multiply) return a * b;
  if (op == Operator::divide) return a / b;
  if (op == Operator::power) {
    const double result = std::pow(a, b);
    if (!std::isfinite(result) && std::isfinite(a) && std::isfinite(b)) {
      fail("the power has no finite real value");
    }
    return result;
  }
  const double rest = std::fmod(a, b);
  const bool rounded_up = rest != 0 && (rest < 0) != (b < 0);
  if (op == Operator::modulo) return std::copysign(rounded_up ? rest + b : rest, b);
  return std::copysign(std::round((a - rest) / b - (rounded_up ? 1 : 0)), a / b);
}

Value arithmetic(Operator op, const Value& a, const Value& b) {
  const bool divides =
      op == Operator::divide || op == Operator::floor_divide || op == Operator::modulo;
  if (divides && !b.truthy()) fail("division by zero");
  const bool fractional = op == Operator::divide || (op == Operator::power && b.real() < 0);
  if (a.is_integral() && b.is_integral() && !fractional) {
    return integer_arithmetic(op, a.integer(), b.integer());
  }
  return real_arithmetic(op, a.real(), b.real());
}

Text concatenated(const Text& a, const Text& b) {
  Text both = a;
  both.append(b);
  return both;
}

Value add(const Value& a, const Value& b) {
  if (a.is(Kind::string) && b.is(Kind::string)) {
    if (!a.safe() && !b.safe()) return concatenated(a.text(), b.text());
    return Value(concatenated(html_escaped(a).text(), html_escaped(b).text())).with_safety(true);
  }
  if (a.kind() != b.kind() || !is_list_or_tuple(a)) fail_operands("add", a, b);
  Items both = a.items();
  both.insert(both.end(), b.items().begin(), b.items().end());
  return {std::move(both), a.kind()};
}

Value repeat(const Value& what, const Value& times) {
  const int64_t count = times.integer();
  if (what.is(Kind::string)) return Value(repeated(what.text(), count)).with_safety(what.safe());
  if (!is_list_or_tuple(what)) fail_operands("multiply", what, times);
  Items items;
  for (int64_t done = 0; done < count && what.truthy(); ++done) {
    items.insert(items.end(), what.items().begin(), what.items().end());
  }
  return {std::move(items), what.kind()};
}

}  // namespace

Value operate(Operator op, const Value& a, const Value& b) {
  if (op >= Operator::equal) return holds(op, a, b);
  if (op == Operator::concatenate) return concatenated(to_string(a).text(), to_string(b).text());
  if (a.is_number() && b.is_number()) {
    return arithmetic(op, a, b).with_trust(a.trusted() && b.trusted());
  }
  if (op == Operator::add) return add(a, b);
  if (op == Operator::multiply) return a.is_integral() ? repeat(b, a) : repeat(a, b);
  if (op == Operator::modulo && a.is(Kind::string)) return percent_format(a, b);
  fail_operands("do arithmetic on", a, b);
}

bool holds(Operator op, const Value& a, const Value& b) {
  if (op == Operator::equal || op == Operator::not_equal) {
    return equal(a, b) == (op == Operator::equal);
  }
  if (op == Operator::in || op == Operator::not_in) return contains(b, a) == (op == Operator::in);
  const std::partial_ordering found = order(a, b);
  if (std::is_eq(found)) return op == Operator::less_equal || op == Operator::greater_equal;
  return op == Operator::less || op == Operator::less_equal ? std::is_lt(found) : std::is_gt(found);
}

void sort_by_key(Items& items, const Items& keys, bool descending) {
  std::vector<size_t> places(items.size());
  std::iota(places.begin(), places.end(), 0);
  std::stable_sort(places.begin(), places.end(), [&](size_t a, size_t b) {
    return holds(descending ? Operator::greater : Operator::less, keys[a], keys[b]);
  });
  Items sorted;
  for (const size_t place : places) sorted.push_back(items[place]);
  items = std::move(sorted);
}

}  // namespace isobit::jinja
