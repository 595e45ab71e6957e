#include "runtime/scheduler.h"

#include <algorithm>
#include <utility>

#include "base/fail.h"
#include "base/float_mode.h"

namespace isobit {

Scheduler::Scheduler(std::unique_ptr<Program> program, const Limits& limits,
                     const ModelTraits& model)
    : program_(std::move(program)), limits_(limits), model_(model), sampler_(model.vocabulary) {}

void Scheduler::require_sound_device() const {
  if (!device_failure_) return;
  throw DeviceError("the engine has stopped after a device error: " + *device_failure_);
}

Sequence& Scheduler::open() {
  require_sound_device();
  return sequences_.emplace_back(Sequence{program_->sequences().open()});
}

Sequence& Scheduler::fork(const Sequence& source) {
  require_sound_device();
  return sequences_.emplace_back(Sequence{program_->sequences().fork(source.id), source.tokens,
                                          source.computed, source.long_rope});
}

void Scheduler::close(Sequence& sequence) {
  program_->sequences().close(sequence.id);
  sequences_.remove_if([&](const Sequence& other) { return &other == &sequence; });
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
  const auto& prompt = request.prompt;
  const auto held_end = sequence.tokens.begin() + sequence.computed;
  const auto differs =
      std::mismatch(prompt.begin(), prompt.begin() + reusable, sequence.tokens.begin(), held_end);
  keep(sequence, static_cast<int>(differs.first - prompt.begin()));
  sequence.result.reused_tokens = sequence.computed;
  sequence.tokens = prompt;
  sequence.request = std::move(request);
  sequence.since_submit = {};
  sequence.busy = true;
}

void Scheduler::keep(Sequence& sequence, int length) {
  sequence.computed = program_->sequences().commit(sequence.id, length);
}

bool Scheduler::step() {
  require_sound_device();
  const StandardFloatMode float_mode;
  bool any_busy = false;
  for (Sequence& sequence : sequences_) {
    any_busy |= sequence.busy;
    if (sequence.busy && sequence.request.cancelled && sequence.request.cancelled()) {
      finish(sequence, FinishReason::cancelled);
    }
  }

  batch_.rows.clear();
  batch_.wanted.clear();
  batch_.draws.clear();
  wanted_by_.clear();
  // Sequences that wait for a single row go first, so that a long prompt does not stall them.
  const auto waiting = [](const Sequence& s) { return std::ssize(s.tokens) - s.computed; };
  for (const bool single : {true, false}) {
    for (Sequence& sequence : sequences_) {
      if (sequence.busy && (waiting(sequence) == 1) == single) add_rows(sequence);
    }
  }
  if (batch_.rows.empty()) return any_busy;
  const auto pools = [](const Sequence* sequence) { return sequence->pooler.has_value(); };
  if (std::all_of(wanted_by_.begin(), wanted_by_.end(), pools)) batch_.draws.clear();

  try {
    program_->run(batch_);
    for (Sequence& sequence : sequences_) sequence.computed += std::exchange(sequence.in_batch, 0);
    for (int row = 0; row < std::ssize(wanted_by_); ++row) {
      if (wanted_by_[row]->busy) take_output(*wanted_by_[row], row);
    }
  } catch (const DeviceError& error) {
    device_failure_ = error.what();
    fail_busy_sequences(error);
  } catch (const std::exception& error) {
    fail_busy_sequences(error);
  }
  return true;
}

EngineUsage Scheduler::usage() const {
  return {(limits_.pages() - program_->sequences().free_pages()) * kTileKeys};
}

void Scheduler::fail_busy_sequences(const std::exception& error) {
  for (Sequence& sequence : sequences_) {
    if (sequence.busy) finish_with_error(sequence, error);
  }
}

void Scheduler::add_rows(Sequence& sequence) {
  if (sequence.in_batch > 0) return;
  int end = static_cast<int>(sequence.tokens.size());
  if (!model_.causal && batch_.count(RowSet::all) + end > limits_.rows) return;
  // An embedding is of one pass over its whole text.
  const bool long_rope =
      (sequence.pooler ? end - 1 : sequence.next_wanted()) >= model_.long_rope_from;
  if (long_rope != sequence.long_rope) {
    // Every position's rotation changes at the crossing, so nothing computed still holds.
    keep(sequence, 0);
    sequence.long_rope = long_rope;
    if (sequence.result.tokens.empty()) sequence.result.reused_tokens = 0;
  }
  if (!long_rope) end = std::min(end, model_.long_rope_from);
  const int second_text = sequence.request.embedding.value_or(EmbeddingOptions{}).second_text;
  for (int position = sequence.computed; position < end && batch_.count(RowSet::all) < limits_.rows;
       ++position) {
    if (sequence.wants(position)) {
      if (batch_.count(RowSet::wanted) == limits_.wanted_rows) break;
      add_wanted_row(sequence);
    }
    const int segment = std::min(position < second_text ? 0 : 1, model_.last_segment);
    batch_.rows.push_back({sequence.tokens[position], position, sequence.id, long_rope, segment});
    ++sequence.in_batch;
  }
}

void Scheduler::add_wanted_row(Sequence& sequence) {
  batch_.wanted.push_back(batch_.count(RowSet::all));
  wanted_by_.push_back(&sequence);
  const Request& request = sequence.request;
  batch_.draws.push_back(request.forced.empty() && !sequence.pooler
                             ? prepare_draw(request.sampling, sequence.tokens,
                                            request.prompt.size(), sequence.adjustments)
                             : Draw{});
}

void Scheduler::take_output(Sequence& sequence, int wanted_row) {
  try {
    const auto reason =
        sequence.pooler ? pool(sequence, *sequence.pooler, wanted_row) : draw(sequence, wanted_row);
    if (reason) finish(sequence, *reason);
  } catch (const DeviceError&) {
    throw;
  } catch (const std::exception& error) {
    finish_with_error(sequence, error);
  }
}

std::optional<FinishReason> Scheduler::pool(Sequence& sequence, Pooler& pooler, int wanted_row) {
  const int output = pooler.takes_scores() ? model_.outputs.scores : model_.outputs.hidden;
  pooler.take(program_->output(output, wanted_row));
  if (pooler.next() < pooler.end()) return std::nullopt;
  sequence.result.embedding = pooler.finish();
  sequence.result.prefill_s = sequence.since_submit.seconds();
  return FinishReason::stop;
}

std::optional<FinishReason> Scheduler::draw(Sequence& sequence, int wanted_row) {
  const Request& request = sequence.request;
  Result& result = sequence.result;
  const int index = static_cast<int>(result.tokens.size());
  const auto logits = [this, wanted_row] {
    return program_->output(model_.outputs.logits, wanted_row);
  };
  const std::optional<HashedDraw> on_device = program_->drawn(wanted_row);
  const uint64_t hash = on_device ? on_device->row_hash : checked_row_hash(logits());
  const bool forced = !request.forced.empty();
  const Token token =
      forced ? request.forced[index]
      : on_device && request.mask == nullptr
          ? on_device->token
          : sampler_.draw(logits(), batch_.draws[wanted_row], request.mask, result.tokens);
  if (!forced) sequence.tokens.push_back(token);
  result.tokens.push_back(token);
  result.row_hashes.push_back(hash);
  if (index == 0) result.prefill_s = sequence.since_submit.seconds();
  if (index > 0) result.decode_s = sequence.since_submit.seconds() - result.prefill_s;

  if (request.on_token && !request.on_token({index, token, logits})) return FinishReason::stop;
  const auto& ends = request.end_tokens;
  if (!forced && std::find(ends.begin(), ends.end(), token) != ends.end())
    return FinishReason::stop;
  if (index + 1 == request.max_tokens) return FinishReason::length;
  return std::nullopt;
}

void Scheduler::finish(Sequence& sequence, FinishReason reason) {
  sequence.result.finish_reason = reason;
  sequence.request = {};
  sequence.pooler.reset();
  sequence.busy = false;
}

void Scheduler::finish_with_error(Sequence& sequence, const std::exception& error) {
  sequence.result.error = error.what();
  sequence.in_batch = 0;
  keep(sequence, 0);
  finish(sequence, FinishReason::error);
}

}  // namespace isobit
