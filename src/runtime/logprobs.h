#pragma once

#include <span>
#include <vector>

#include "isobit/token.h"

namespace isobit {

struct TokenLogprob {
  Token token;
  float logprob;
};

struct Logprobs {
  TokenLogprob chosen;
  std::vector<TokenLogprob> top;  // the likeliest first
};

// The natural logarithms of the probabilities in a row of raw logits, with the same bits on every
// machine.
Logprobs logprobs_of(std::span<const float> logits, Token chosen, int top_count);

}  // namespace isobit
