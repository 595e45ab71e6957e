#include "text/regex.h"

#define PCRE2_CODE_UNIT_WIDTH 8
#include <pcre2.h>

#include <array>
#include <new>
#include <string>

#include "base/fail.h"

namespace isobit {
namespace {

PCRE2_SPTR units(std::string_view text) { return reinterpret_cast<PCRE2_SPTR>(text.data()); }

std::string message_of(int error) {
  std::array<char, 256> message{};
  pcre2_get_error_message(error, reinterpret_cast<PCRE2_UCHAR*>(message.data()), message.size());
  return message.data();
}

// The patterns were written for Oniguruma, whose \s is White_Space. PCRE2's also takes in U+180E.
std::string spell_out_spaces(std::string_view pattern) {
  const std::string spaces = R"(\t-\r\x{85}\p{Z})";
  std::string spelled;
  bool in_class = false;
  for (size_t at = 0; at < pattern.size();) {
    const std::string_view item = pattern.substr(at, pattern[at] == '\\' ? 2 : 1);
    at += item.size();
    if (item == "[" || item == "]") in_class = item == "[";
    if (item == R"(\s)") {
      spelled += in_class ? spaces : "[" + spaces + "]";
    } else if (item == R"(\S)" && !in_class) {
      spelled += "[^" + spaces + "]";
    } else {
      spelled += item;
    }
  }
  return spelled;
}

struct Scratch {
  Scratch() {
    if (!match || !context) throw std::bad_alloc();
    // Backing out of a run takes a step for each character, and a run may be of any length.
    pcre2_set_match_limit(context.get(), UINT32_MAX);
  }

  std::unique_ptr<pcre2_match_data, void (*)(pcre2_match_data*)> match{
      pcre2_match_data_create(1, nullptr), pcre2_match_data_free};
  std::unique_ptr<pcre2_match_context, void (*)(pcre2_match_context*)> context{
      pcre2_match_context_create(nullptr), pcre2_match_context_free};
};

}  // namespace

Regex::Regex(std::string_view pattern) : code_(nullptr, pcre2_code_free) {
  const std::string spelled = spell_out_spaces(pattern);
  int error = 0;
  PCRE2_SIZE offset = 0;
  code_.reset(pcre2_compile(units(spelled), spelled.size(), PCRE2_UTF | PCRE2_UCP, &error, &offset,
                            nullptr));
  if (!code_) fail("cannot compile the pattern ", quote(pattern), ": ", message_of(error));
  // Where this fails, as when executable memory is forbidden, pcre2_match interprets instead.
  pcre2_jit_compile(code_.get(), PCRE2_JIT_COMPLETE);
}

void Regex::split(std::string_view text, const std::function<void(std::string_view)>& take) const {
  thread_local const Scratch scratch;
  const PCRE2_SIZE* bounds = pcre2_get_ovector_pointer(scratch.match.get());
  size_t at = 0;
  while (at < text.size()) {
    // Checking the UTF-8 would read all the rest of the text for every match.
    const int status = pcre2_match(code_.get(), units(text), text.size(), at, PCRE2_NO_UTF_CHECK,
                                   scratch.match.get(), scratch.context.get());
    if (status == PCRE2_ERROR_NOMATCH) break;
    if (status < 0) fail("cannot split the text into words: ", message_of(status));
    // Copied, since `take` may split with another pattern.
    const size_t begin = bounds[0];
    const size_t end = bounds[1];
    if (begin > at) take(text.substr(at, begin - at));
    take(text.substr(begin, end - begin));
    at = end;
  }
  if (at < text.size()) take(text.substr(at));
}

}  // namespace isobit
