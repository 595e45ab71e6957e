// How the scheduler chooses the rows of a step.

#include <algorithm>

#include "runtime/scheduler.h"

namespace isobit {
namespace {

// A sequence with this few tokens waiting is decoding, or about to.
constexpr int kFewWaiting = 32;
// The latest requests' checkpoints save more than guessing would with their states.
constexpr int kCheckpointsBeforeGuesses = 4;

bool decodes(const Sequence& sequence) {
  // One client's many short prompts could fill every step.
  const bool is_further_prompt = sequence.turn > 0 && sequence.result.tokens.empty();
  return sequence.waiting() <= (is_further_prompt ? 1 : kFewWaiting);
}

}  // namespace

void Scheduler::plan_batch() {
  planned_ = {};
  // Decoding goes first, so that a long prompt does not stall it.
  for (const bool decoding : {true, false}) {
    for (auto place = sequences_.begin(); place != sequences_.end(); ++place) {
      if (place->admitted && decodes(*place) == decoding) plan_rows(place);
    }
  }
  if (speculator_) plan_guesses();

  batch_.rows.clear();
  batch_.wanted.clear();
  batch_.draws.clear();
  wanted_by_.clear();
  taps_only_.clear();
  for (Sequence& sequence : sequences_) add_rows(sequence);
  for (const auto& [sequence, row] : taps_only_) want(*sequence, row);
  batch_.taps_only = static_cast<int>(taps_only_.size());
}

int Scheduler::first_wanted(const Sequence& sequence) const {
  const bool observed = speculator_ && sequence.samples() && sequence.result.tokens.empty();
  return sequence.next_wanted() - (observed ? speculator_->drafter().observed_prompt_rows() : 0);
}

void Scheduler::plan_rows(Place place) {
  Sequence& sequence = *place;
  const int first = std::max(first_wanted(sequence), sequence.computed);
  const int first_with_logits = std::max(sequence.first_with_logits(), sequence.computed);
  int end = std::min(sequence.length(), sequence.computed + limits_.rows - planned_.rows);
  const auto fit = [&](int from, int room) {
    if (sequence.wanted_end() - from > room) end = std::min(end, from + room);
  };
  fit(first, limits_.count(RowSet::wanted) - planned_.wanted_rows);
  fit(first_with_logits, limits_.count(RowSet::logits) - planned_.logits_rows);
  if (!sequence.long_rope) end = std::min(end, model_.long_rope_from);
  const auto checkpoint = sequence.checkpoints.upper_bound(sequence.computed);
  if (checkpoint != sequence.checkpoints.end()) end = std::min(end, *checkpoint);
  // An encoder takes each text whole.
  if (end == sequence.computed || (!model_.causal && end < sequence.length())) return;

  const int rows = end - sequence.computed;
  while (planned_.pages + store().pages_to_add(sequence.id, rows) > store().free_pages()) {
    if (!reclaim_unused_pages(sequence) && !preempt_newer_than(place)) return;
  }
  sequence.in_batch = rows;
  planned_.rows += rows;
  const int wanted_end = std::min(end, sequence.wanted_end());
  planned_.wanted_rows += std::max(0, wanted_end - first);
  planned_.logits_rows += std::max(0, wanted_end - first_with_logits);
  planned_.pages += store().pages_to_add(sequence.id, rows);
}

int Scheduler::most_guesses(const Sequence& sequence) const {
  const bool draws = sequence.in_batch > 0 && sequence.in_batch == sequence.waiting();
  if (!draws || !sequence.samples() || sequence.result.tokens.empty()) return 0;
  // A recurrent state moves on only in a step without a wrong guess, so let it catch up.
  if (sequence.waiting() > speculator_->most() + 1) return 0;
  const int left = sequence.request.max_tokens - static_cast<int>(sequence.result.tokens.size());
  const int before_crossing =
      sequence.long_rope ? INT_MAX : model_.long_rope_from - sequence.length();
  return std::min({speculator_->most(), left - 1, before_crossing});
}

void Scheduler::plan_guesses() {
  jobs_.clear();
  for (Sequence& sequence : sequences_) {
    if (model_.recurrent && std::ssize(jobs_) == reserved_.undo_states) break;
    const int most = most_guesses(sequence);
    if (most == 0) continue;
    if (model_.recurrent && free_states() == std::ssize(jobs_)) {
      if (cache_.size() <= kCheckpointsBeforeGuesses) break;
      cache_.evict();
    }
    // A state kept for undoing shares its last page, which is then copied.
    const int pages = store().pages_to_add(sequence.id, sequence.in_batch + most) -
                      store().pages_to_add(sequence.id, sequence.in_batch) +
                      (model_.recurrent ? 1 : 0);
    if (planned_.pages + pages > store().free_pages() && !cache_.evict()) continue;
    if (planned_.pages + pages > store().free_pages()) continue;
    planned_.pages += pages;
    jobs_.push_back({&sequence, most});
  }
  if (jobs_.empty()) return;
  speculator_->fill(
      jobs_, planned_.rows, planned_.logits_rows,
      std::min({limits_.rows - planned_.rows, limits_.count(RowSet::wanted) - planned_.wanted_rows,
                limits_.count(RowSet::logits) - planned_.logits_rows}));

  for (const DraftJob& job : jobs_) {
    Sequence& sequence = *job.sequence;
    if (job.guesses.empty()) continue;
    if (model_.recurrent) sequence.undo = store().fork(sequence.id);
    sequence.tokens.insert(sequence.tokens.end(), job.guesses.begin(), job.guesses.end());
    sequence.guessed = sequence.guesses = static_cast<int>(job.guesses.size());
    sequence.in_batch += sequence.guessed;
    sequence.result.drafted += sequence.guessed;
  }
}

void Scheduler::add_rows(Sequence& sequence) {
  if (sequence.in_batch == 0) return;
  const Request& request = sequence.request;
  const int first = first_wanted(sequence);
  const int second_text = request.embedding.value_or(EmbeddingOptions{}).second_text;
  for (int position = sequence.computed; position < sequence.computed + sequence.in_batch;
       ++position) {
    const int row = batch_.count(RowSet::all);
    const bool is_wanted = position >= first && position < sequence.wanted_end();
    if (is_wanted && position < sequence.first_with_logits()) {
      taps_only_.emplace_back(&sequence, row);
    } else if (is_wanted) {
      batch_.draws.push_back(
          sequence.samples() || request.replays
              ? prepare_draw(request.sampling, std::span(sequence.tokens).first(position + 1),
                             request.prompt.size(), adjustments_[wanted_by_.size()])
              : Draw{});
      want(sequence, row);
    }
    const int segment = std::min(position < second_text ? 0 : 1, model_.last_segment);
    batch_.rows.push_back(
        {sequence.tokens[position], position, sequence.id, sequence.long_rope, segment});
  }
}

void Scheduler::want(Sequence& sequence, int row) {
  batch_.wanted.push_back(row);
  wanted_by_.push_back(&sequence);
}

}  // namespace isobit
