#pragma once

// What a model is asked to do, and what it reports.

#include <functional>
#include <optional>
#include <string>
#include <vector>

#include "app/line_limits.h"
#include "generation/text_generation.h"
#include "isobit/logprobs.h"

namespace isobit::app {

// What a request's prompt lost, since the client asked that it be made to fit.
struct Dropped {
  size_t messages = 0;
  size_t tokens = 0;  // besides those messages'
};

struct Job {
  TextRequest request;
  // Most tokens of prompt and reply together, if that is fewer than the model was loaded with.
  // 0: the model's default.
  int context = 0;
  // If set, each token comes with its logprob and this many of the likeliest tokens'.
  std::optional<int> logprobs;
  bool prompt_logprobs = false;  // the prompt's tokens too, with as many others
  // If set, the prompt is embedded and nothing is generated.
  std::optional<EmbeddingOptions> embedding;
  // May be empty. It runs on the model's thread, perhaps after its reader has left.
  std::function<void(const Drawn&)> on_token;
  LineLimits line_limits;
  Dropped dropped;
};

// From a request that EmbeddingPrompter made.
inline Job embedding_job(const Request& request) {
  return {.request = {.prompt = request.prompt}, .embedding = request.embedding};
}

// All that a job gave. If it embedded, `prefill_s` is the time that it took.
struct Outcome : TextResult {
  std::vector<Logprobs> logprobs;           // if asked for, one for each of `tokens`
  std::vector<Logprobs> prompt_logprobs;    // if asked for, one for each prompt token but the first
  std::vector<uint64_t> prompt_row_hashes;  // of the logits behind them
  std::vector<size_t> offsets;  // with `logprobs`: the byte at which each token's text begins
  double queued_s = 0;          // until it started
  bool passed_line_limits = false;
};

// The events of one job come in the order of their kinds.
struct Event {
  enum class Kind {
    prompt_scored,  // if asked for; the job's outcome now has its prompt_logprobs
    output,
    done,  // the job's outcome is complete
  };

  Kind kind = Kind::output;
  size_t job = 0;
  // An output is one drawn token, an end token too, and the text that it lets out, which may be
  // none. Text that was held back to the end comes with no token. Each text is valid UTF-8.
  std::optional<Token> token;
  std::string text;
  size_t offset = 0;                 // the byte of the reply at which the token's own text begins
  std::optional<Logprobs> logprobs;  // the token's, if asked for
};

}  // namespace isobit::app
