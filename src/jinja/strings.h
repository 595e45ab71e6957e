#pragma once

#include "jinja/unicode.h"
#include "jinja/value.h"

// Python's string algorithms. Each byte of a result has the trust of the byte it came from.
namespace isobit::jinja {

inline constexpr size_t kNotFound = std::string_view::npos;

// In linear time.
size_t find(std::string_view text, std::string_view part, size_t from = 0);
size_t find_last(const Text& text, const Text& part);

Text reversed(const Text& text);
Text repeated(const Text& text, int64_t count);
// `strings` must all be strings.
Text joined(const Items& strings, const Text& separator);
// A negative `limit` is no limit, here and in `split`.
Text replaced(const Text& text, const Text& before, const Text& after, int64_t limit);

enum class Side : uint8_t { left, right, both };
// `characters` is a string, or none for white space.
Text stripped(const Text& text, const Value& characters, Side side);
// Fills `side` up to `width` characters.
Text padded(const Text& text, int64_t width, const Text& fill, Side side);

// `separator` is a string, or none for runs of white space.
Items split(const Text& text, const Value& separator, int64_t limit);
Items split_from_right(const Text& text, const Value& separator, int64_t limit);
Items split_lines(const Text& text, bool keep_ends);

enum class Casing : uint8_t { lower, upper, capitalize, title, swap };
Text recased(const Text& text, Casing casing);

// Appends `text`, putting `substitute(c)` for each character c unless that is empty.
template <class Substitute>
void append_escaped(Text& out, const Text& text, Substitute&& substitute) {
  size_t copied = 0;
  for (size_t at = 0; at < text.size();) {
    const size_t begin = at;
    const std::string escape = substitute(read_char(text.bytes(), at));
    if (escape.empty()) continue;
    out.append(text, copied, begin);
    out.append(escape, text.trusted_at(begin));
    copied = at;
  }
  out.append(text, copied, text.size());
}

// Escapes a string as HTML and marks it safe, unless it is marked already.
Value html_escaped(const Value& string);

}  // namespace isobit::jinja
