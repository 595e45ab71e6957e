#include "runtime/scheduler.h"

#include <algorithm>
#include <utility>

#include "base/fail.h"
#include "base/float_mode.h"

namespace isobit {

Scheduler::Scheduler(std::unique_ptr<Program> program, const Limits& limits, int vocabulary,
                     int long_rope_from)
    : program_(std::move(program)),
      limits_(limits),
      vocabulary_(vocabulary),
      long_rope_from_(long_rope_from),
      sampler_(vocabulary) {}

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
  validate(request.sampling, vocabulary_);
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
      if (token >= 0 && token < vocabulary_) continue;
      fail("expected token ids from 0 to ", vocabulary_ - 1, ", found ", token);
    }
  }
}

void Scheduler::submit(Sequence& sequence, Request request) {
  require_sound_device();
  if (sequence.busy) fail("the session is still busy with a request");
  check(request);
  const auto& prompt = request.prompt;
  int most = request.forced.empty() ? limits_.context - static_cast<int>(prompt.size())
                                    : static_cast<int>(request.forced.size());
  if (request.max_tokens >= 0) most = std::min(most, request.max_tokens);
  request.max_tokens = most;
  sequence.result = {};
  if (most == 0) return;

  // The last prompt token is always computed, since its logits were not kept.
  const auto held_end = sequence.tokens.begin() + sequence.computed;
  const auto differs =
      std::mismatch(prompt.begin(), prompt.end() - 1, sequence.tokens.begin(), held_end);
  keep(sequence, static_cast<int>(differs.first - prompt.begin()));
  sequence.result.reused_tokens = sequence.computed;
  sequence.tokens = prompt;
  if (!request.forced.empty()) {
    sequence.tokens.insert(sequence.tokens.end(), request.forced.begin(),
                           request.forced.begin() + most - 1);
  }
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

  try {
    program_->run(batch_);
    for (Sequence& sequence : sequences_) sequence.computed += std::exchange(sequence.in_batch, 0);
    for (int row = 0; row < std::ssize(wanted_by_); ++row) {
      if (wanted_by_[row]->busy) take_logits(*wanted_by_[row], row);
    }
  } catch (const DeviceError& error) {
    device_failure_ = error.what();
    fail_busy_sequences(error);
  } catch (const std::exception& error) {
    fail_busy_sequences(error);
  }
  return true;
}

void Scheduler::fail_busy_sequences(const std::exception& error) {
  for (Sequence& sequence : sequences_) {
    if (sequence.busy) finish_with_error(sequence, error);
  }
}

void Scheduler::add_rows(Sequence& sequence) {
  if (sequence.in_batch > 0) return;
  const bool long_rope = sequence.next_wanted() >= long_rope_from_;
  if (long_rope != sequence.long_rope) {
    // Every position's rotation changes at the crossing, so nothing computed still holds.
    keep(sequence, 0);
    sequence.long_rope = long_rope;
    if (sequence.result.tokens.empty()) sequence.result.reused_tokens = 0;
  }
  int end = static_cast<int>(sequence.tokens.size());
  if (!long_rope) end = std::min(end, long_rope_from_);
  for (int position = sequence.computed; position < end && batch_.count(RowSet::all) < limits_.rows;
       ++position) {
    if (position >= sequence.next_wanted()) {
      if (batch_.count(RowSet::wanted) == limits_.wanted_rows) break;
      batch_.wanted.push_back(batch_.count(RowSet::all));
      wanted_by_.push_back(&sequence);
      const Request& request = sequence.request;
      batch_.draws.push_back(request.forced.empty()
                                 ? prepare_draw(request.sampling, sequence.tokens,
                                                request.prompt.size(), sequence.adjustments)
                                 : Draw{});
    }
    batch_.rows.push_back({sequence.tokens[position], position, sequence.id, long_rope});
    ++sequence.in_batch;
  }
}

void Scheduler::take_logits(Sequence& sequence, int wanted_row) {
  try {
    if (const auto reason = draw(sequence, wanted_row)) finish(sequence, *reason);
  } catch (const DeviceError&) {
    throw;
  } catch (const std::exception& error) {
    finish_with_error(sequence, error);
  }
}

std::optional<FinishReason> Scheduler::draw(Sequence& sequence, int wanted_row) {
  const Request& request = sequence.request;
  Result& result = sequence.result;
  const int index = static_cast<int>(result.tokens.size());
  const auto logits = [this, wanted_row] { return program_->output(0, wanted_row); };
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
  sequence.busy = false;
}

void Scheduler::finish_with_error(Sequence& sequence, const std::exception& error) {
  sequence.result.error = error.what();
  sequence.in_batch = 0;
  keep(sequence, 0);
  finish(sequence, FinishReason::error);
}

}  // namespace isobit
