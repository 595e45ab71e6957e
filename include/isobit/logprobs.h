#pragma once

#include <vector>

#include "isobit/token.h"

namespace isobit {

struct TokenLogprob {
  Token token;
  float logprob;
};

// Natural logarithms of the probabilities in a row of raw logits, with the same bits everywhere.
struct Logprobs {
  TokenLogprob chosen;
  std::vector<TokenLogprob> top;  // the likeliest first
};

}  // namespace isobit
