#pragma once

#include <string>
#include <string_view>

namespace isobit {

// Turns bytes that arrive in pieces into valid UTF-8. Each maximal ill-formed part becomes one
// U+FFFD, as the Unicode Standard recommends.
class Utf8Stream {
 public:
  // The characters that `bytes` complete.
  std::string push(std::string_view bytes);
  // U+FFFD if a character is unfinished.
  std::string finish();

 private:
  std::string unfinished_;
};

}  // namespace isobit
