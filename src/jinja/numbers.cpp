#include "jinja/numbers.h"

#include <array>
#include <cmath>

#include "base/fail.h"
#include "jinja/unicode.h"

namespace isobit::jinja {
namespace {

constexpr int64_t kMaxPrecision = 100;

template <class... Parts>
std::string chars_of(Parts... parts) {
  spend(2);
  std::array<char, 320 + kMaxPrecision> buffer;
  return {buffer.data(), std::to_chars(buffer.data(), buffer.data() + buffer.size(), parts...).ptr};
}

struct Numeral {
  bool negative = false;
  std::string digits;  // in lower case; empty if malformed
};

Numeral read_numeral(std::string_view text, std::string_view digits) {
  text = text.substr(0, skip_space_before(text, text.size()));
  text.remove_prefix(skip_space(text, 0));
  Numeral numeral{text.starts_with('-')};
  if (numeral.negative || text.starts_with('+')) text.remove_prefix(1);
  const auto is_digit_at = [&](size_t at) {
    return at < text.size() && digits.find(static_cast<char>(text[at] | 0x20)) != digits.npos;
  };
  for (size_t at = 0; at < text.size();) {
    const char32_t c = read_char(text, at);
    if (c >= 0x80 && is_decimal(c)) fail("digits other than 0 to 9 are not supported");
    if (c == '_' && is_digit_at(at - 2) && is_digit_at(at)) continue;
    if (c >= 0x80 || c == '(' || (c == '-' && at == 1)) return {};
    numeral.digits += to_lowercase(c);
  }
  return numeral;
}

}  // namespace

std::string number_repr(const Value& number) {
  if (number.is_long_integer()) return std::string(number.long_digits());
  if (number.is_integral()) {
    const long double exact = number.exact_number();
    return (exact < 0 ? "-" : "") + chars_of(static_cast<uint64_t>(std::abs(exact)));
  }
  const double real = number.real();
  if (std::isnan(real)) return "nan";
  if (real != 0 && (std::abs(real) < 1e-4 || std::abs(real) >= 1e16)) {
    return chars_of(real, std::chars_format::scientific);
  }
  return chars_of(real, std::chars_format::fixed) + (real == std::floor(real) ? ".0" : "");
}

std::string integer_digits(uint64_t number, int base) { return chars_of(number, base); }

std::string real_digits(double number, std::chars_format format, int64_t precision) {
  if (precision < 0 || precision > kMaxPrecision) {
    fail("a precision outside 0 to ", kMaxPrecision, " is not supported");
  }
  spend(8);
  return chars_of(number, format, static_cast<int>(precision));
}

std::optional<int64_t> parse_integer(std::string_view text, int64_t base) {
  const Numeral numeral = read_numeral(text, "0123456789abcdefghijklmnopqrstuvwxyz");
  std::string_view digits = numeral.digits;
  for (const auto& [prefix, its_base] : {std::pair{"0b", 2}, {"0o", 8}, {"0x", 16}}) {
    if ((base == 0 || base == its_base) && digits.starts_with(prefix)) {
      digits.remove_prefix(2);
      base = its_base;
    }
  }
  if (base == 0) base = 10;
  if (base < 2 || base > 36 || digits.empty() || digits.starts_with('-')) return {};
  int64_t number = 0;
  const char* const end = digits.data() + digits.size();
  const auto result = std::from_chars(digits.data(), end, number, static_cast<int>(base));
  if (result.ptr != end) return {};
  if (result.ec != std::errc()) fail("integers past 64 bits are not supported");
  return numeral.negative ? -number : number;
}

std::optional<double> parse_real(std::string_view text) {
  const Numeral numeral = read_numeral(text, "0123456789");
  double number = 0;
  const char* const end = numeral.digits.data() + numeral.digits.size();
  const auto result = std::from_chars(numeral.digits.data(), end, number);
  if (numeral.digits.empty() || result.ptr != end) return {};
  if (result.ec != std::errc()) fail(quote(text), " is outside the range of floats");
  return numeral.negative ? -number : number;
}

int64_t truncated(const Value& number) {
  if (!number.is(Kind::real)) return number.integer();
  if (!(std::abs(number.real()) < 0x1p63)) fail("integers past 64 bits are not supported");
  return static_cast<int64_t>(number.real());
}

}  // namespace isobit::jinja
