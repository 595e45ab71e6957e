#pragma once

#include <cstddef>
#include <vector>

#include "isobit/token.h"

namespace isobit {

// Merging takes about 60 bytes for each of a word's.
inline constexpr size_t kMaxWordBytes = size_t{4} << 20;

// The tokens of a text so far.
struct TokenList {
  // Called before each word, or other stretch that is encoded as one. Throws if it is too long, if
  // there are already too many tokens, or on an interruption.
  void begin_word(size_t bytes) const;

  std::vector<Token> ids;
  size_t most;
};

}  // namespace isobit
