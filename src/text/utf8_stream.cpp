#include "text/utf8_stream.h"

#include "text/unicode.h"

namespace isobit {
namespace {

constexpr std::string_view kReplacement = "\xEF\xBF\xBD";

bool can_begin(unsigned char byte) { return byte < 0x80 || (byte >= 0xc2 && byte <= 0xf4); }

// The narrower second bytes rule out overlong forms, surrogates and what lies past U+10FFFF.
bool can_follow(std::string_view begun, unsigned char byte) {
  const unsigned char lead = begun.size() == 1 ? begun[0] : 0;
  const int lowest = lead == 0xe0 ? 0xa0 : lead == 0xf0 ? 0x90 : 0x80;
  const int highest = lead == 0xed ? 0x9f : lead == 0xf4 ? 0x8f : 0xbf;
  return byte >= lowest && byte <= highest;
}

}  // namespace

std::string Utf8Stream::push(std::string_view bytes) {
  std::string text;
  for (const char byte : bytes) {
    if (!unfinished_.empty() && !can_follow(unfinished_, byte)) text += finish();
    if (unfinished_.empty() && !can_begin(byte)) {
      text += kReplacement;
      continue;
    }
    unfinished_ += byte;
    if (unfinished_.size() == character_length(unfinished_[0])) {
      text += unfinished_;
      unfinished_.clear();
    }
  }
  return text;
}

std::string Utf8Stream::finish() {
  if (unfinished_.empty()) return {};
  unfinished_.clear();
  return std::string(kReplacement);
}

}  // namespace isobit
