#pragma once

// Checks a receipt's claims. docs/receipts.md says what that proves.

#include <optional>
#include <string>
#include <vector>

#include "fidelity/receipt_reader.h"

namespace isobit {

struct Verdict {
  std::vector<std::string> differences;
  std::optional<int> position;     // of the first generated token at which something differs
  std::vector<std::string> notes;  // on what had to be taken on trust

  bool verified() const { return differences.empty(); }
};

// Whether the receipt agrees with itself, which needs no model.
void check_hashes(const Claim& claim, Verdict& verdict);

// Recomputes the logits at prefill speed, draws each token again and rebuilds the text. The engine
// must have the receipt's fingerprint, a free session and room for the prompt and the reply.
void replay(const Claim& claim, Engine& engine, const Tokenizer& tokenizer, Verdict& verdict);

}  // namespace isobit
