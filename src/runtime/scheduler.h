#pragma once

#include <functional>
#include <list>
#include <optional>
#include <utility>

#include "backends/interface/backend.h"
#include "families/model.h"
#include "runtime/prefix_cache.h"
#include "runtime/sampler.h"
#include "runtime/speculator.h"

namespace isobit {

// What scheduling needs to know of a model.
struct ModelTraits {
  explicit ModelTraits(const Model& model);

  int vocabulary;
  int long_rope_from;
  bool causal;
  bool recurrent;  // its state cannot go back at all
  bool forgets;    // its state cannot always go back
  int last_segment;
  Outputs outputs;
  Pooling pooling;
};

// What the program's sequences are for. If it has fewer than all these, the sessions come first.
struct Reserved {
  int cached_prompts = 0;
  int undo_states = 0;  // so many recurrent sequences can guess at once
  // A checkpoint is this far before a prompt's end, where chat templates differ from turn to turn.
  int checkpoint_gap = 16;
  int sessions = 0;  // 0: as many as the program's sequences leave
  bool share_any_prefix = false;
};

// Turns the busy sequences into batches, and their outputs into tokens and embeddings. Requests
// get memory in the order in which they came, but each client's second after everybody's first.
class Scheduler {
 public:
  Scheduler(std::unique_ptr<Program> program, const Limits& limits, const ModelTraits& model,
            const Reserved& reserved = {}, std::unique_ptr<Speculator> speculator = nullptr);

  Sequence& open(uint64_t client = 0);
  Sequence& fork(const Sequence& source);
  void close(Sequence& sequence);
  void submit(Sequence& sequence, Request request);
  void pause(Sequence& sequence);
  void resume(Sequence& sequence);
  // For a sequence that goes on to a stranger's text, of which it may keep `length` tokens.
  void hand_over(Sequence& sequence, int length);
  bool step();
  EngineUsage usage() const;
  // It may throw a DeviceError.
  void check_after_each_run(std::function<void()> check) { check_ = std::move(check); }

 private:
  using Place = std::list<Sequence>::iterator;

  SequenceStore& store() const { return program_->sequences(); }

  // scheduler.cpp: sessions and requests.
  void require_sound_device() const;
  int free_slot() const;
  void check(const Request& request) const;
  void start_embedding(Sequence& sequence, Request request);
  void start(Sequence& sequence, Request request, int reusable);
  int last_turn_end(const Request& request) const;
  void join_queue(Sequence& sequence);
  void keep(Sequence& sequence, int length);
  void run_step();
  void finish(Sequence& sequence, FinishReason reason);
  void finish_with_error(Sequence& sequence, const std::exception& error);

  // admission.cpp: which requests have memory, and what they start from.
  void admit_waiting();
  void order_by_turn();
  void choose_rotation(Sequence& sequence);
  bool waits_for_another(Sequence& sequence);
  void adopt_longest_prefix(Sequence& sequence);
  void plan_checkpoints(Sequence& sequence, int longest_shared);
  int free_states() const;
  bool give_state(Sequence& sequence);
  void drop_state(Sequence& sequence);
  void add_to_cache(const Sequence& sequence);
  bool reclaim_unused_pages(const Sequence& spared);
  // Only one whose turn is `least_turn` or later.
  bool preempt_newer_than(Place older, int least_turn = 0);

  // batching.cpp: the rows of a step.
  void plan_batch();
  int first_wanted(const Sequence& sequence) const;
  void plan_rows(Place place);
  int most_guesses(const Sequence& sequence) const;
  void plan_guesses();
  void add_rows(Sequence& sequence);
  void want(Sequence& sequence, int row);

  // outputs.cpp: what a step gave.
  void take_output(Sequence& sequence, int wanted_row);
  std::optional<FinishReason> pool(Sequence& sequence, Pooler& pooler, int wanted_row);
  std::optional<FinishReason> draw(Sequence& sequence, int wanted_row);
  int token_index(int wanted_row) const;
  std::optional<Token> drawn_on_device(int wanted_row) const;
  Token sample(int wanted_row);
  Logprobs logprobs(ChosenToken chosen, int top_count);
  void compute_logprobs(ChosenToken first, int top_count);
  void end_guessing(Sequence& sequence);

  std::unique_ptr<Program> program_;
  Limits limits_;
  ModelTraits model_;
  Reserved reserved_;
  std::unique_ptr<Speculator> speculator_;  // may be null
  Sampler sampler_;
  PrefixCache cache_;
  std::list<Sequence> sequences_;  // by their turns, and then the time of their latest requests
  uint64_t last_stranger_ = uint64_t{1} << 63;  // numbers the sessions that have no client
  std::optional<std::string> device_failure_;
  std::function<void()> check_ = [] {};

  // Of the step in progress.
  struct Planned {
    int rows = 0;
    int wanted_rows = 0;
    int logits_rows = 0;
    int pages = 0;
  } planned_;
  Batch batch_;
  std::vector<DraftJob> jobs_;
  std::vector<std::pair<Sequence*, int>> taps_only_;  // rows, until they join the batch's `wanted`
  std::vector<Sequence*> wanted_by_;                  // for each wanted row
  std::vector<std::vector<Adjustment>> adjustments_;  // for each row of logits
  std::vector<std::optional<Logprobs>> logprobs_;     // likewise, once any are asked for
};

}  // namespace isobit
