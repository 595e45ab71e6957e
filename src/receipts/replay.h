#pragma once

// Checks a receipt's claims. docs/receipts.md says what that proves.

#include <optional>
#include <string>
#include <vector>

#include "isobit/logprobs.h"
#include "receipts/receipt_reader.h"

namespace isobit {

struct Verdict {
  std::vector<std::string> differences;
  std::optional<int> position;     // of the first generated token at which something differs
  std::vector<std::string> notes;  // on what had to be taken on trust

  bool verified() const { return differences.empty(); }
};

// Whether the receipt agrees with itself, which needs no model.
void check_hashes(const Claim& claim, Verdict& verdict);

// Whether the model has the receipt's tokenizer, end tokens and template.
void check_text_identity(const Claim& claim, const TextIdentity& model, Verdict& verdict);

// Such as "differs from byte 3: it has 'a', but the tokens give 'b'".
std::string text_difference(const std::string& claimed, const std::string& made);

// Computes a receipt's reply again. The engine must have its fingerprint, a free session and room
// for the prompt and the reply. It must not outlive its arguments.
class Replay {
 public:
  // Each logprob comes with `top_count` of the likeliest tokens'.
  Replay(const Claim& claim, Engine& engine, const Tokenizer& tokenizer, int top_count)
      : claim_(&claim), engine_(&engine), tokenizer_(&tokenizer), top_count_(top_count) {}

  const Claim& claim() const { return *claim_; }
  const Tokenizer& tokenizer() const { return *tokenizer_; }

  // Recomputes the logits at prefill speed, draws each token again and rebuilds the text.
  void check(Verdict& verdict);

  // The rest are for a claim that has passed. The stop string that ended it, if one did.
  const std::string& stop() const { return stop_; }
  // Each of these takes another prefill, once.
  const std::vector<Logprobs>& logprobs();
  const std::vector<Logprobs>& prompt_logprobs() { return scored_prompt().logprobs; }
  // The SHA-256 of the reply's raw logits.
  std::string logits_hash() const;

 private:
  struct Scored {
    std::vector<Logprobs> logprobs;
    std::vector<uint64_t> row_hashes;
  };

  Scored score(std::vector<Token> prompt, std::vector<Token> tokens) const;
  const Scored& scored_prompt();

  const Claim* claim_;
  Engine* engine_;
  const Tokenizer* tokenizer_;
  int top_count_;
  std::string stop_;
  std::optional<Scored> reply_;
  std::optional<Scored> prompt_;
};

}  // namespace isobit
