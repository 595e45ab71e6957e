#pragma once

#include <algorithm>

#include "generation/text_generation.h"

namespace isobit {

struct Speed {
  int tokens = 0;
  double seconds = 0;

  double tokens_per_second() const { return seconds > 0 ? tokens / seconds : 0; }
};

// Of the prompt tokens that had to be computed. With no token drawn, they may not all have been.
inline Speed prefill_speed(const TextRequest& request, const Result& result) {
  if (result.tokens.empty()) return {};
  return {static_cast<int>(request.prompt.size()) - result.reused_tokens, result.prefill_s};
}

// The first token comes from the prefill, so it does not count.
inline Speed decode_speed(const Result& result) {
  return {std::max(static_cast<int>(result.tokens.size()) - 1, 0), result.decode_s};
}

}  // namespace isobit
