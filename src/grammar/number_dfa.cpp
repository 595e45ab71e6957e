#include "grammar/number_dfa.h"

#include <algorithm>
#include <array>
#include <compare>
#include <mutex>

#include "grammar/pattern.h"

namespace isobit {
namespace {

struct Decimal {
  explicit Decimal(std::string_view text) : is_negative(text.starts_with('-')) {
    text.remove_prefix(is_negative ? 1 : 0);
    whole = text.substr(0, text.find('.'));
    fraction = text.substr(std::min(whole.size() + 1, text.size()));
  }

  bool is_negative;
  std::string_view whole;
  std::string_view fraction;
};

// How the digits read so far compare with a bound's.
struct Comparison {
  bool is_negative = false;
  bool in_fraction = false;
  size_t digits = 0;  // of this part, while they matter
  int order = 0;      // of the magnitudes

  // NOLINTNEXTLINE(modernize-use-nullptr): a false alarm of clang-tidy 14
  auto operator<=>(const Comparison&) const = default;

  Comparison after_digit(char digit, const Decimal& bound) const {
    const std::string_view part = in_fraction ? bound.fraction : bound.whole;
    if (in_fraction && order != 0) return *this;
    if (digits == part.size() && !(in_fraction && digit == '0')) return {is_negative, true, 0, 1};
    if (digits == part.size()) return *this;
    const int next = order != 0 ? order : (digit > part[digits]) - (digit < part[digits]);
    return {is_negative, in_fraction, in_fraction && next != 0 ? 0 : digits + 1, next};
  }
  Comparison after_point(const Decimal& bound) const {
    if (in_fraction) return *this;
    return {is_negative, true, 0, digits < bound.whole.size() ? -1 : order};
  }
  // Of the numbers, if the text ends here.
  int outcome(const Decimal& bound) const {
    const int sign = is_negative ? -1 : 1;
    if (is_negative != bound.is_negative) return sign;
    const Comparison last = after_point(bound);
    return sign * (last.order == 0 && last.digits < bound.fraction.size() ? -1 : last.order);
  }
};

}  // namespace

const TextDfa& plain_numbers(bool fractions, bool is_long) {
  const auto with_digits = [fractions](int most) {
    size_t work = 0;
    const std::string pattern = fractions ? concat(R"(^(?!-0(\.0*)?$)(?=-?(\d{1,)", most,
                                                   R"(}|[\d.]{1,16})$)-?(0|[1-9]\d*)(\.\d+)?$)")
                                          : concat(R"(^(0|-?[1-9]\d{0,)", most - 1, "})$");
    return pattern_dfa(pattern, work);
  };
  static std::array<std::array<TextDfa, 2>, 2> made;
  static std::array<std::array<std::once_flag, 2>, 2> once;
  TextDfa& dfa = made[fractions][is_long];
  std::call_once(once[fractions][is_long],
                 [&] { dfa = with_digits(is_long ? kMaxIntegerDigits : 19); });
  return dfa;
}

TextDfa numbers_within(std::string_view bound, bool is_upper, bool is_exclusive) {
  const Decimal decimal(bound);
  return TextDfa::explore(Comparison(), [&](const Comparison& read, const auto& go) {
    if (read == Comparison()) go({'-', '-'}, {.is_negative = true});
    go({'.', '.'}, read.after_point(decimal));
    for (char digit = '0'; digit <= '9'; ++digit) {
      go({digit, digit}, read.after_digit(digit, decimal));
    }
    const int outcome = read.outcome(decimal);
    return outcome == 0 ? !is_exclusive : (outcome < 0) == is_upper;
  });
}

TextDfa multiples_of(std::string_view factor) {
  const Decimal decimal(factor);
  int modulus = 0;
  for (const char digit : concat(decimal.whole, decimal.fraction)) {
    modulus = modulus * 10 + digit - '0';
    if (modulus > kMaxRepetitions / 100) fail("it has too many digits");
  }
  if (modulus == 0 || decimal.is_negative) fail("expected a number above 0, found ", factor);
  const int places = static_cast<int>(decimal.fraction.size());
  // The remainder, and the digits read after the point, or -1.
  return TextDfa::explore(std::pair(0, -1), [&](std::pair<int, int> read, const auto& go) {
    go({'-', '-'}, read);
    if (read.second < 0 && places > 0) go({'.', '.'}, {read.first, 0});
    for (char digit = '0'; digit <= '9' && read.second < places; ++digit) {
      go({digit, digit},
         {(read.first * 10 + digit - '0') % modulus, read.second < 0 ? -1 : read.second + 1});
    }
    for (int i = std::max(read.second, 0); i < places; ++i) read.first = read.first * 10 % modulus;
    return read.first == 0;
  });
}

}  // namespace isobit
