#pragma once

#include <list>
#include <optional>

#include "base/stopwatch.h"
#include "graph/backend.h"
#include "isobit/engine.h"
#include "models/model.h"
#include "runtime/pooler.h"
#include "runtime/sampler.h"

namespace isobit {

// What scheduling needs to know of a model.
struct ModelTraits {
  explicit ModelTraits(const Model& model)
      : vocabulary(model.vocabulary),
        long_rope_from(model.long_rope_from),
        causal(model.graph.causal),
        last_segment(model.most_segments - 1),
        outputs(model.outputs),
        pooling(model.pooling) {}

  int vocabulary;
  int long_rope_from;
  bool causal;
  int last_segment;
  Outputs outputs;
  Pooling pooling;
};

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
  std::optional<Pooler> pooler;         // if the request is for an embedding

  // The position whose logits give the next token, or whose row is pooled next.
  int next_wanted() const {
    if (pooler) return pooler->next();
    return static_cast<int>(request.prompt.size() + result.tokens.size()) - 1;
  }
  bool wants(int position) const {
    return position >= next_wanted() && (!pooler || position < pooler->end());
  }
};

// Turns the busy sequences into batches, and their outputs into tokens and embeddings.
class Scheduler {
 public:
  Scheduler(std::unique_ptr<Program> program, const Limits& limits, const ModelTraits& model);

  Sequence& open();
  Sequence& fork(const Sequence& source);
  void close(Sequence& sequence);
  void submit(Sequence& sequence, Request request);
  bool step();
  EngineUsage usage() const;

 private:
  void require_sound_device() const;
  void check(const Request& request) const;
  void start_embedding(Sequence& sequence, Request request);
  void start(Sequence& sequence, Request request, int reusable);
  void keep(Sequence& sequence, int length);
  void add_rows(Sequence& sequence);
  void add_wanted_row(Sequence& sequence);
  void take_output(Sequence& sequence, int wanted_row);
  std::optional<FinishReason> pool(Sequence& sequence, Pooler& pooler, int wanted_row);
  std::optional<FinishReason> draw(Sequence& sequence, int wanted_row);
  static void finish(Sequence& sequence, FinishReason reason);
  void finish_with_error(Sequence& sequence, const std::exception& error);
  void fail_busy_sequences(const std::exception& error);

  std::unique_ptr<Program> program_;
  Limits limits_;
  ModelTraits model_;
  Sampler sampler_;
  std::list<Sequence> sequences_;
  Batch batch_;
  std::vector<Sequence*> wanted_by_;  // for each wanted row of the batch
  std::optional<std::string> device_failure_;
};

}  // namespace isobit
