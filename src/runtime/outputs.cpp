// How the scheduler turns a step's outputs into tokens and embeddings.

#include <algorithm>
#include <utility>

#include "backends/interface/logprobs.h"
#include "base/fail.h"
#include "runtime/scheduler.h"

namespace isobit {

void Scheduler::take_output(Sequence& sequence, int wanted_row) {
  try {
    const int position = batch_.row(RowSet::wanted, wanted_row).position;
    if (speculator_ && sequence.samples() && speculator_->drafter().observed_prompt_rows() > 0) {
      speculator_->drafter().observe(sequence, position,
                                     program_->output(model_.outputs.hidden, wanted_row));
    }
    if (position < sequence.next_wanted()) return;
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
  const Token token = forced ? request.forced[index] : sample(wanted_row);
  result.tokens.push_back(token);
  result.row_hashes.push_back(hash);
  if (index == 0) result.prefill_s = sequence.since_submit.seconds();
  if (index > 0) result.decode_s = sequence.since_submit.seconds() - result.prefill_s;

  const auto logprobs_of_token = [this, wanted_row, token](int top_count) {
    return logprobs({wanted_row, token}, top_count);
  };
  const auto redraw = [this, wanted_row] { return sample(wanted_row); };
  const auto& ends = request.end_tokens;
  std::optional<FinishReason> reason;
  if ((request.on_token && !request.on_token({index, token, logits, logprobs_of_token, redraw})) ||
      (!forced && std::find(ends.begin(), ends.end(), token) != ends.end())) {
    reason = FinishReason::stop;
  } else if (index + 1 == request.max_tokens) {
    reason = FinishReason::length;
  }
  if (forced) return reason;

  // A guess is right exactly when it is the token that was drawn anyway.
  if (sequence.guesses > 0 && sequence.tokens[sequence.next_wanted()] == token) {
    --sequence.guesses;
    ++result.accepted;
    if (reason) end_guessing(sequence);
  } else {
    end_guessing(sequence);
    sequence.tokens.push_back(token);
  }
  return reason;
}

// Which of its request's tokens a row of logits gives.
int Scheduler::token_index(int wanted_row) const {
  return batch_.row(RowSet::wanted, wanted_row).position + 1 -
         static_cast<int>(wanted_by_[wanted_row]->request.prompt.size());
}

std::optional<Token> Scheduler::drawn_on_device(int wanted_row) const {
  if (wanted_by_[wanted_row]->request.mask != nullptr || batch_.draws[wanted_row].cuts.any())
    return std::nullopt;
  const std::optional<HashedDraw> drawn = program_->drawn(wanted_row);
  return drawn ? std::optional(drawn->token) : std::nullopt;
}

Token Scheduler::sample(int wanted_row) {
  if (const std::optional<Token> token = drawn_on_device(wanted_row)) return *token;
  Sequence& sequence = *wanted_by_[wanted_row];
  const std::span<const float> logits = program_->output(model_.outputs.logits, wanted_row);
  try {
    return sampler_.draw(logits, batch_.draws[wanted_row], sequence.request.mask,
                         std::span(sequence.result.tokens).first(token_index(wanted_row)));
  } catch (const Error&) {
    // The logits have been checked.
    sequence.result.request_at_fault = true;
    throw;
  }
}

Logprobs Scheduler::logprobs(ChosenToken chosen, int top_count) {
  require_within("the number of top logprobs", top_count, 0, INT_MAX);
  top_count = std::min(top_count, model_.vocabulary);
  logprobs_.resize(batch_.count(RowSet::logits));
  const std::optional<Logprobs>& held = logprobs_[chosen.wanted_row];
  if (!held || std::ssize(held->top) < top_count) compute_logprobs(chosen, top_count);
  Logprobs found = held.value_or(Logprobs{});
  found.top.resize(top_count);
  return found;
}

// Later rows are likely to be asked for too, so those whose tokens are known go along.
void Scheduler::compute_logprobs(ChosenToken first, int top_count) {
  std::vector<ChosenToken> rows = {first};
  for (int row = first.wanted_row + 1; row < std::ssize(logprobs_); ++row) {
    const Request& request = wanted_by_[row]->request;
    const std::optional<Logprobs>& held = logprobs_[row];
    if (!request.on_token || (held && std::ssize(held->top) >= top_count)) continue;
    const std::optional<Token> token =
        request.forced.empty() ? drawn_on_device(row) : request.forced[token_index(row)];
    if (token) rows.push_back({row, *token});
  }
  std::vector<Logprobs> computed = program_->logprobs(rows, top_count);
  if (computed.empty()) {
    computed.push_back(logprobs_of(program_->output(model_.outputs.logits, first.wanted_row),
                                   first.token, top_count));
  }
  for (size_t i = 0; i < computed.size(); ++i)
    logprobs_[rows[i].wanted_row] = std::move(computed[i]);
}

// Forgets the guesses that have not proved right, and the rows that were computed from them.
void Scheduler::end_guessing(Sequence& sequence) {
  const int wrong = std::exchange(sequence.guesses, 0);
  const int rows = std::exchange(sequence.in_batch, 0);
  const int guessed = std::exchange(sequence.guessed, 0);
  if (guessed == 0) return;
  speculator_->drafter().learn(sequence, guessed, guessed - wrong);
  sequence.tokens.resize(sequence.length() - wrong);
  std::optional<SequenceId> undo = std::exchange(sequence.undo, std::nullopt);
  if (!undo) return keep(sequence, sequence.length());
  if (wrong > 0) {
    // The right guesses are computed again in the next step.
    std::swap(sequence.id, *undo);
    sequence.computed -= rows;
  }
  store().close(*undo);
}

}  // namespace isobit
