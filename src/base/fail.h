#pragma once

#include <sstream>
#include <string>
#include <string_view>

#include "isobit/error.h"

namespace isobit {

template <class... Parts>
std::string concat(const Parts&... parts) {
  std::ostringstream text;
  (text << ... << parts);
  return text.str();
}

template <class Range>
std::string join(const Range& items, std::string_view separator = ", ") {
  std::ostringstream text;
  std::string_view before;
  for (const auto& item : items) {
    text << before << item;
    before = separator;
  }
  return text.str();
}

template <class... Parts>
[[noreturn, gnu::cold, gnu::noinline]] void fail(const Parts&... parts) {
  throw Error(concat(parts...));
}

template <class Number, class Bound>
void require_within(std::string_view what, Number value, Bound lowest, Bound highest) {
  if (value >= lowest && value <= highest) return;
  if (lowest == highest) fail(what, ": expected ", lowest, ", found ", value);
  fail(what, ": expected a value from ", lowest, " to ", highest, ", found ", value);
}

// Throws "<what>: <the system's words for errno>".
[[noreturn]] void fail_errno(std::string_view what);

// Untrusted text made fit for a one-line message: in quotes, control bytes escaped, cut if long.
std::string quote(std::string_view text);

// Runs `work`, putting "<context>: " before the message of any Error it throws.
template <class Work>
auto with_context(std::string_view context, Work&& work) -> decltype(work()) {
  try {
    return work();
  } catch (const Error& error) {
    fail(context, ": ", error.what());
  }
}

}  // namespace isobit
