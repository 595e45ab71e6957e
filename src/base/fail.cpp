#include "base/fail.h"

#include <cerrno>
#include <system_error>

namespace isobit {

void fail_errno(std::string_view what) {
  const int code = errno;
  fail(what, ": ", std::generic_category().message(code));
}

std::string quote(std::string_view text) {
  constexpr size_t kLongest = 120;
  constexpr std::string_view kDigits = "0123456789abcdef";
  std::string quoted = "'";
  for (const char c : text.substr(0, kLongest)) {
    const auto byte = static_cast<unsigned char>(c);
    if (byte < 0x20 || byte == 0x7f) {
      quoted += {'\\', 'x', kDigits[byte >> 4], kDigits[byte & 15]};
    } else {
      quoted += c;
    }
  }
  return quoted + (text.size() > kLongest ? "...'" : "'");
}

}  // namespace isobit
