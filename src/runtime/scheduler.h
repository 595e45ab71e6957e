#pragma once

#include <list>
#include <optional>

#include "base/stopwatch.h"
#include "graph/backend.h"
#include "isobit/engine.h"
#include "runtime/sampler.h"

namespace isobit {

struct Sequence {
  SequenceId id;
  std::vector<Token> tokens;  // those computed, then those waiting to be
  int computed = 0;
  bool long_rope = false;  // how the computed rows were rotated
  int in_batch = 0;

  bool busy = false;
  Request request;
  Result result;
  Stopwatch since_submit;
  std::vector<Adjustment> adjustments;  // of the next draw

  // The position whose logits give the next token.
  int next_wanted() const {
    return static_cast<int>(request.prompt.size() + result.tokens.size()) - 1;
  }
};

// Turns the busy sequences into batches, and their logits into tokens.
class Scheduler {
 public:
  Scheduler(std::unique_ptr<Program> program, const Limits& limits, int vocabulary,
            int long_rope_from);

  Sequence& open();
  Sequence& fork(const Sequence& source);
  void close(Sequence& sequence);
  void submit(Sequence& sequence, Request request);
  bool step();

 private:
  void require_sound_device() const;
  void check(const Request& request) const;
  void keep(Sequence& sequence, int length);
  void add_rows(Sequence& sequence);
  void take_logits(Sequence& sequence, int wanted_row);
  std::optional<FinishReason> draw(Sequence& sequence, int wanted_row);
  static void finish(Sequence& sequence, FinishReason reason);
  void finish_with_error(Sequence& sequence, const std::exception& error);
  void fail_busy_sequences(const std::exception& error);

  std::unique_ptr<Program> program_;
  Limits limits_;
  int vocabulary_;
  int long_rope_from_;
  Sampler sampler_;
  std::list<Sequence> sequences_;
  Batch batch_;
  std::vector<Sequence*> wanted_by_;  // for each wanted row of the batch
  std::optional<std::string> device_failure_;
};

}  // namespace isobit
