#pragma once

#include <optional>
#include <set>

#include "base/stopwatch.h"
#include "graph/batch.h"
#include "isobit/engine.h"
#include "runtime/pooler.h"

namespace isobit {

// What a backend holds of a text.
struct HeldState {
  SequenceId id;
  std::vector<Token> tokens;  // those computed, then those waiting to be
  int computed = 0;
  bool long_rope = false;  // how the computed rows were rotated

  int length() const { return static_cast<int>(tokens.size()); }
};

// A session, as the scheduler sees it.
struct Sequence : HeldState {
  int slot = 0;  // among the open sessions

  bool busy = false;
  Request request;
  Result result;
  Stopwatch since_submit;
  std::optional<Pooler> pooler;  // if the request is for an embedding
  bool admitted = false;         // whether it was given room for the tokens that wait
  std::set<int> checkpoints;     // lengths at which the prefix cache gets a copy

  // Of the step in progress.
  int in_batch = 0;
  int guessed = 0;
  int guesses = 0;                 // those not yet proved right, which are the last of `tokens`
  std::optional<SequenceId> undo;  // the state before the step, where it cannot be cut back

  int waiting() const { return length() - computed; }
  // The position whose logits give the next token, or whose row is pooled next.
  int next_wanted() const {
    if (pooler) return pooler->next();
    return static_cast<int>(request.prompt.size() + result.tokens.size()) - 1;
  }
  bool samples() const { return !pooler && request.forced.empty(); }
};

}  // namespace isobit
