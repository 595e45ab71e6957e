#include "runtime/scheduler.h"

#include <algorithm>
#include <utility>

#include "base/fail.h"
#include "base/float_mode.h"

namespace isobit {

ModelTraits::ModelTraits(const Model& model)
    : vocabulary(model.vocabulary),
      long_rope_from(model.long_rope_from),
      causal(model.graph.causal),
      recurrent(!model.graph.states.empty()),
      forgets(model.graph.forgets()),
      last_segment(model.most_segments - 1),
      outputs(model.outputs),
      pooling(model.pooling) {}

Scheduler::Scheduler(std::unique_ptr<Program> program, const Limits& limits,
                     const ModelTraits& model, const Reserved& reserved,
                     std::unique_ptr<Speculator> speculator)
    : program_(std::move(program)),
      limits_(limits),
      model_(model),
      reserved_(reserved),
      speculator_(std::move(speculator)),
      sampler_(model.vocabulary),
      cache_(store(), reserved.cached_prompts),
      adjustments_(limits.wanted_rows) {
  if (reserved_.sessions > 0) return;
  reserved_.sessions = limits.sequences - reserved.cached_prompts - reserved.undo_states;
}

void Scheduler::require_sound_device() const {
  if (!device_failure_) return;
  check_();
  throw DeviceError("the engine has stopped after a device error: " + *device_failure_);
}

int Scheduler::free_slot() const {
  require_sound_device();
  std::vector<bool> taken(reserved_.sessions);
  for (const Sequence& sequence : sequences_) {
    if (!sequence.paused) taken[sequence.slot] = true;
  }
  const auto slot = std::find(taken.begin(), taken.end(), false);
  if (slot == taken.end()) fail("all ", taken.size(), " sequences are in use");
  return static_cast<int>(slot - taken.begin());
}

Sequence& Scheduler::open(uint64_t client) {
  const int slot = free_slot();
  if (client == 0) client = ++last_stranger_;
  const uint64_t owner = reserved_.share_any_prefix ? 0 : client;
  return sequences_.emplace_back(Sequence{{.owner = owner}, slot, client});
}

Sequence& Scheduler::fork(const Sequence& source) {
  const int slot = free_slot();
  HeldState state = source;
  const bool shares = source.computed > 0 && (free_states() > 0 || cache_.evict());
  state.id = shares ? store().fork(source.id) : kNoState;
  if (!shares) state.computed = 0;
  return sequences_.emplace_back(Sequence{std::move(state), slot, source.client});
}

void Scheduler::pause(Sequence& sequence) {
  require_sound_device();
  add_to_cache(sequence);
  if (sequence.busy && sequence.computed > 0) ++sequence.result.preemptions;
  drop_state(sequence);
  sequence.admitted = false;
  sequence.paused = true;
}

void Scheduler::resume(Sequence& sequence) {
  if (!sequence.paused) return;
  sequence.slot = free_slot();
  sequence.paused = false;
  if (sequence.busy) join_queue(sequence);
}

void Scheduler::hand_over(Sequence& sequence, int length) {
  keep(sequence, std::min(sequence.computed, length));
  if (!reserved_.share_any_prefix) sequence.owner = ++last_stranger_;
}

void Scheduler::close(Sequence& sequence) {
  drop_state(sequence);
  sequences_.remove_if([&](const Sequence& other) { return &other == &sequence; });
}

EngineUsage Scheduler::usage() const {
  require_sound_device();
  return {(limits_.pages() - store().free_pages()) * kTileKeys, cache_.size()};
}

void Scheduler::check(const Request& request) const {
  if (!request.embedding && model_.outputs.logits == kNoOutput) {
    fail("the model gives embeddings, and cannot generate text");
  }
  validate(request.sampling, model_.vocabulary);
  if (request.prompt.empty()) fail("the prompt is empty");
  if (request.max_tokens < -1) {
    fail("the number of tokens to generate: expected -1 or more, found ", request.max_tokens);
  }
  if (std::ssize(request.prompt) + std::ssize(request.forced) > limits_.context) {
    fail("the prompt has ", request.prompt.size(), " tokens",
         request.forced.empty() ? "" : concat(" and ", request.forced.size(), " are forced"),
         ", but the context holds ", limits_.context);
  }
  for (const auto* tokens : {&request.prompt, &request.forced}) {
    for (const Token token : *tokens) {
      if (token >= 0 && token < model_.vocabulary) continue;
      fail("expected token ids from 0 to ", model_.vocabulary - 1, ", found ", token);
    }
  }
}

void Scheduler::submit(Sequence& sequence, Request request) {
  require_sound_device();
  if (sequence.busy) fail("the session is still busy with a request");
  check(request);
  resume(sequence);
  if (request.embedding) return start_embedding(sequence, std::move(request));
  const int length = static_cast<int>(request.prompt.size());
  int most =
      request.forced.empty() ? limits_.context - length : static_cast<int>(request.forced.size());
  if (request.max_tokens >= 0) most = std::min(most, request.max_tokens);
  request.max_tokens = most;
  sequence.result = {};
  if (most == 0) return;

  // The last prompt token is always computed, since its logits were not kept.
  start(sequence, std::move(request), length - 1);
  if (const std::vector<Token>& forced = sequence.request.forced; !forced.empty()) {
    sequence.tokens.insert(sequence.tokens.end(), forced.begin(), forced.begin() + most - 1);
  }
}

void Scheduler::start_embedding(Sequence& sequence, Request request) {
  const EmbeddingOptions options = request.embedding.value_or(EmbeddingOptions{});
  const Pooling pooling = options.pooling.value_or(model_.pooling);
  if (pooling == Pooling::rank && model_.outputs.scores == kNoOutput) {
    fail("rank pooling needs a model with a classifier");
  }
  const Pooler pooler(pooling, options.normalize, static_cast<int>(request.prompt.size()),
                      model_.causal);
  sequence.result = {};
  // Hidden states are not kept, so the rows that are pooled are computed again.
  start(sequence, std::move(request), model_.causal ? pooler.next() : 0);
  sequence.pooler = pooler;
}

// Keeps what the sequence holds of the prompt's first `reusable` tokens.
void Scheduler::start(Sequence& sequence, Request request, int reusable) {
  const int shared = request.reuse.enabled ? common_prefix(request.prompt, sequence.tokens) : 0;
  keep(sequence, std::min({shared, sequence.computed, reusable}));
  sequence.tokens = request.prompt;
  std::set<int>& ends = sequence.ends;
  ends.erase(ends.upper_bound(shared), ends.end());
  // Forced tokens are the rest of their prompt.
  if (request.forced.empty()) ends.insert({last_turn_end(request), sequence.length()});
  sequence.reuse = request.reuse;
  sequence.request = std::move(request);
  sequence.since_submit = {};
  sequence.busy = true;
  join_queue(sequence);
}

// Where a chat's last message ends, or else the prompt. What follows is the template's opening of
// the reply, which the next turn may write otherwise.
int Scheduler::last_turn_end(const Request& request) const {
  const int length = static_cast<int>(request.prompt.size());
  for (int end = length; end > std::max(length - reserved_.checkpoint_gap, 1); --end) {
    if (std::ranges::count(request.end_tokens, request.prompt[end - 1]) > 0) return end;
  }
  return length;
}

void Scheduler::join_queue(Sequence& sequence) {
  const auto is_it = [&](const Sequence& other) { return &other == &sequence; };
  sequences_.splice(sequences_.end(), sequences_, std::ranges::find_if(sequences_, is_it));
  if (speculator_) speculator_->drafter().begin(sequence);
}

void Scheduler::keep(Sequence& sequence, int length) {
  if (sequence.id != kNoState) sequence.computed = store().commit(sequence.id, length);
}

bool Scheduler::step() {
  require_sound_device();
  if (std::ranges::none_of(sequences_, &Sequence::wants_to_run)) return false;
  const StandardFloatMode float_mode;
  try {
    run_step();
  } catch (const std::exception& error) {
    if (dynamic_cast<const DeviceError*>(&error) != nullptr) device_failure_ = error.what();
    for (Sequence& sequence : sequences_) {
      if (sequence.busy) finish_with_error(sequence, error);
    }
  }
  return true;
}

void Scheduler::run_step() {
  for (Sequence& sequence : sequences_) {
    if (sequence.busy && sequence.request.cancelled && sequence.request.cancelled()) {
      finish(sequence, FinishReason::cancelled);
    }
  }
  admit_waiting();
  plan_batch();
  if (batch_.rows.empty()) return;

  const Stopwatch clock;
  program_->run(batch_);
  check_();
  logprobs_.clear();
  if (speculator_) {
    const int rows = batch_.count(RowSet::all);
    if (rows <= StepCosts::kMostRows && (rows == batch_.count(RowSet::logits) || !jobs_.empty())) {
      speculator_->step_costs().observe(rows, clock.seconds());
    } else {
      speculator_->step_costs().interrupt();
    }
  }

  for (Sequence& sequence : sequences_) sequence.computed += sequence.in_batch;
  const int wanted = batch_.count(RowSet::wanted);
  for (int taken = 0; taken < wanted; ++taken) {
    // A sequence's rows without logits are its earlier ones, so they go first.
    const int row = (batch_.count(RowSet::logits) + taken) % wanted;
    // A sequence leaves the batch when it finishes, or at a wrong guess.
    if (wanted_by_[row]->in_batch > 0) take_output(*wanted_by_[row], row);
  }
  for (Sequence& sequence : sequences_) {
    sequence.in_batch = 0;
    if (sequence.checkpoints.erase(sequence.computed) > 0) add_to_cache(sequence);
  }
}

void Scheduler::finish(Sequence& sequence, FinishReason reason) {
  const bool replied = sequence.samples() && !sequence.result.tokens.empty();
  const bool scored = !sequence.request.forced.empty() && reason == FinishReason::length;
  if ((replied || scored) && sequence.computed >= std::ssize(sequence.request.prompt)) {
    sequence.ends.insert(sequence.computed);
  }
  add_to_cache(sequence);
  sequence.result.finish_reason = reason;
  sequence.request = {};
  sequence.pooler.reset();
  sequence.checkpoints.clear();
  sequence.in_batch = 0;
  sequence.admitted = false;
  sequence.busy = false;
}

void Scheduler::finish_with_error(Sequence& sequence, const std::exception& error) {
  sequence.result.error = error.what();
  if (const auto undo = std::exchange(sequence.undo, std::nullopt)) store().close(*undo);
  sequence.guessed = sequence.guesses = 0;
  keep(sequence, 0);
  finish(sequence, FinishReason::error);
}

}  // namespace isobit
