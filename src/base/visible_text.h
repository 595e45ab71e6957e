#pragma once

// Text from outside, made unable to drive a terminal or to forge a line of a log. C0 controls and
// DEL become their Unicode pictures, C1 controls \u009b and the like, and stray bytes \x9b.

#include <string>
#include <string_view>

namespace isobit {

// Tabs, LF and CRLF stay.
std::string with_visible_controls(std::string_view text);

// Only tabs stay. Unicode's line separators and overrides of direction are shown too.
std::string as_visible_line(std::string_view text);

// with_visible_controls for a text that comes in pieces, which may split a character or a CRLF.
class VisibleStream {
 public:
  std::string add(std::string_view piece);
  std::string finish();

 private:
  std::string held_;
};

// The bytes of the UTF-8 character that starts `text`, or 0 if none does.
size_t character_length(std::string_view text);

}  // namespace isobit
