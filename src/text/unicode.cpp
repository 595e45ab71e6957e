#include "text/unicode.h"

#include <utf8proc.h>

#include <algorithm>
#include <array>
#include <vector>

#include "base/fail.h"

namespace isobit {
namespace {

int combining_class(CodePoint code) { return utf8proc_get_property(code)->combining_class; }

std::string encode(std::vector<CodePoint> codes, int options) {
  const size_t count = codes.size();
  codes.push_back(0);  // room for the NUL that ends the UTF-8, which is written in place
  const auto length =
      utf8proc_reencode(codes.data(), count, static_cast<utf8proc_option_t>(options));
  if (length < 0) fail("cannot normalize the text: ", utf8proc_errmsg(length));
  return {reinterpret_cast<const char*>(codes.data()), static_cast<size_t>(length)};
}

}  // namespace

CodePoint code_point_at(std::string_view text, size_t at) {
  CodePoint code = 0;
  utf8proc_iterate(reinterpret_cast<const utf8proc_uint8_t*>(&text[at]), text.size() - at, &code);
  return code;
}

std::vector<CodePoint> to_code_points(std::string_view text) {
  std::vector<CodePoint> codes;
  codes.reserve(text.size());
  for (size_t at = 0; at < text.size(); at += character_length(text[at])) {
    codes.push_back(code_point_at(text, at));
  }
  return codes;
}

std::string to_utf8(const std::vector<CodePoint>& codes) { return encode(codes, 0); }

std::string_view category_of(CodePoint code) { return {utf8proc_category_string(code), 2}; }

bool is_space(CodePoint code) {
  return (code >= '\t' && code <= '\r') || code == 0x85 || category_of(code)[0] == 'Z';
}

// utf8proc_decompose orders marks by exchanging neighbours, which is quadratic in a long run.
std::vector<CodePoint> decompose(const std::vector<CodePoint>& composed) {
  std::vector<CodePoint> codes;
  codes.reserve(composed.size() + 1);
  for (const CodePoint code : composed) {
    std::array<CodePoint, 4> parts{};  // no canonical decomposition is longer
    const auto count =
        utf8proc_decompose_char(code, parts.data(), parts.size(), UTF8PROC_DECOMPOSE, nullptr);
    codes.insert(codes.end(), parts.begin(), parts.begin() + count);
  }
  for (auto marks = codes.begin(); marks != codes.end();) {
    marks = std::find_if(marks, codes.end(), combining_class);
    const auto end = std::find_if_not(marks, codes.end(), combining_class);
    std::stable_sort(marks, end, [](CodePoint a, CodePoint b) {
      return combining_class(a) < combining_class(b);
    });
    marks = end;
  }
  return codes;
}

std::vector<CodePoint> to_lowercase(const std::vector<CodePoint>& codes) {
  constexpr CodePoint kDottedCapitalI = 0x130;  // the one letter that becomes two
  constexpr CodePoint kDotAbove = 0x307;
  std::vector<CodePoint> lower;
  lower.reserve(codes.size());
  for (const CodePoint code : codes) {
    lower.push_back(utf8proc_tolower(code));
    if (code == kDottedCapitalI) lower.push_back(kDotAbove);
  }
  return lower;
}

size_t leading_space(std::string_view text) {
  size_t at = 0;
  while (at < text.size() && is_space(code_point_at(text, at))) at += character_length(text[at]);
  return at;
}

size_t trailing_space(std::string_view text) {
  size_t start = text.size();
  for (size_t at = start; at-- > 0;) {
    if (!starts_character(text[at])) continue;
    if (!is_space(code_point_at(text, at))) break;
    start = at;
  }
  return text.size() - start;
}

std::string to_nfc(std::string_view text) {
  return encode(decompose(to_code_points(text)), UTF8PROC_COMPOSE | UTF8PROC_STABLE);
}

bool looks_like_marker(std::string_view text) {
  bool has_word = false;
  bool has_sign = false;
  for (size_t at = 0; at < text.size(); at += character_length(text[at])) {
    const char category = category_of(code_point_at(text, at))[0];
    has_word |= category == 'L' || category == 'N';
    has_sign |= category == 'P' || category == 'S';
  }
  const bool bracketed = text.size() > 2 && text.front() == '<' && text.back() == '>';
  return (has_word && has_sign) || bracketed;
}

}  // namespace isobit
