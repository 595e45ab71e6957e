#pragma once

#include <string>
#include <vector>

#include "gate/options.h"
#include "isobit/token.h"

namespace isobit {
class Tokenizer;
}

namespace isobit::gate {

// A golden holds the first five members. A server gives no tokens and no digest.
struct Reply {
  std::string text;
  std::vector<Token> tokens;
  std::vector<float> logprobs;
  std::string digest;
  bool missed = false;  // the model gave a wrong answer when this was recorded

  std::string finish_reason;
  int prompt_tokens = 0;  // this and the next are 0 if a server does not say
  int reply_tokens = 0;
  int reused_tokens = 0;
  int drafted = 0;
  double prefill_s = 0;
  double decode_s = 0;
};

// Both throw, saying where `reply` first differs.
void require_same_bits(const Reply& expected, const Reply& reply);
// Returns how close it came.
std::string require_close(const Reply& expected, const Reply& reply, const Tolerances& tolerances,
                          const Tokenizer& tokenizer);

}  // namespace isobit::gate
