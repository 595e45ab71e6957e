// How the scheduler shares out memory, and finds what a request need not compute.

#include <algorithm>
#include <map>
#include <utility>

#include "runtime/scheduler.h"

namespace isobit {
namespace {

// Fewer shared tokens than this are not worth a wait or a checkpoint.
constexpr int kWorthSharing = 32;

bool awaits_admission(const Sequence& sequence) {
  return sequence.wants_to_run() && !sequence.admitted;
}

}  // namespace

void Scheduler::admit_waiting() {
  for (Sequence& sequence : sequences_) {
    if (sequence.busy) choose_rotation(sequence);
  }
  if (std::ranges::none_of(sequences_, awaits_admission)) return;
  order_by_turn();
  const auto lacks_room = [&](const Sequence& newcomer) {
    int pages = 0;
    for (const Sequence& other : sequences_) {
      if (other.admitted || &other == &newcomer)
        pages += store().pages_to_add(other.id, other.waiting());
    }
    return pages > store().free_pages();
  };
  for (auto place = sequences_.begin(); place != sequences_.end(); ++place) {
    Sequence& sequence = *place;
    if (!awaits_admission(sequence)) continue;
    const bool shares = cache_.enabled() && sequence.reuse.enabled;
    if (shares && waits_for_another(sequence)) continue;
    if (!give_state(sequence)) return;
    if (shares) adopt_longest_prefix(sequence);
    while (lacks_room(sequence)) {
      // Later requests wait too, or short ones could keep a long one out for ever.
      if (!reclaim_unused_pages(sequence) && !preempt_newer_than(place, sequence.turn + 1)) return;
    }
    sequence.admitted = true;
    Result& result = sequence.result;
    if (result.tokens.empty() && result.preemptions == 0) result.reused_tokens = sequence.computed;
  }
}

// So that one client's many requests come between, not before, those of the others.
void Scheduler::order_by_turn() {
  std::map<uint64_t, int> turns_taken;
  for (Sequence& sequence : sequences_) {
    sequence.turn = sequence.wants_to_run() ? turns_taken[sequence.client]++ : 0;
  }
  sequences_.sort([](const Sequence& a, const Sequence& b) { return a.turn < b.turn; });
}

void Scheduler::choose_rotation(Sequence& sequence) {
  // An embedding is of one pass over its whole text.
  const int last = sequence.pooler ? sequence.length() - 1 : sequence.next_wanted();
  const bool long_rope = last >= model_.long_rope_from;
  if (long_rope == sequence.long_rope) return;
  // Every position's rotation changes at the crossing, so nothing computed still holds.
  keep(sequence, 0);
  sequence.long_rope = long_rope;
  sequence.admitted = false;
}

// Whether another sequence is about to compute a stretch that this one needs.
bool Scheduler::waits_for_another(Sequence& sequence) {
  for (Sequence& other : sequences_) {
    if (!other.admitted || other.waiting() < kWorthSharing) continue;
    const int shared = std::min(revealed_prefix(other, sequence), sequence.next_wanted());
    if (shared < std::max(other.computed, sequence.computed) + kWorthSharing) continue;
    if (model_.forgets) other.checkpoints.insert(shared);
    return true;
  }
  return false;
}

void Scheduler::adopt_longest_prefix(Sequence& sequence) {
  PrefixMatch match = {.length = sequence.computed};
  for (const Sequence& other : sequences_) match.consider(other, sequence, store());
  cache_.find(sequence, match);
  if (match.source != nullptr) {
    drop_state(sequence);
    sequence.id = store().fork(match.source->id);
    keep(sequence, match.length);
  }
  if (model_.forgets) plan_checkpoints(sequence, match.longest_shared);
}

// The next prompt is likely to part from this one where this one parted from the others, or near
// its end.
void Scheduler::plan_checkpoints(Sequence& sequence, int longest_shared) {
  if (longest_shared >= sequence.computed + kWorthSharing) {
    sequence.checkpoints.insert(longest_shared);
  }
  const int length = static_cast<int>(sequence.request.prompt.size());
  const int near_end = length - reserved_.checkpoint_gap;
  if (near_end <= sequence.computed) return;
  sequence.checkpoints.insert(near_end);
  // Where no message is seen to end, a stranger who drops the last tokens gets only whole pages.
  const int last_page = near_end / kTileKeys * kTileKeys;
  if (last_page > sequence.computed && last_turn_end(sequence.request) == length &&
      !reserved_.share_any_prefix) {
    sequence.checkpoints.insert(last_page);
  }
}

int Scheduler::free_states() const {
  int held = cache_.size();
  for (const Sequence& sequence : sequences_) {
    held += (sequence.id != kNoState ? 1 : 0) + (sequence.undo ? 1 : 0);
  }
  return limits_.sequences - held;
}

// If none is free, from the prefix cache, or else from a session that is not running.
bool Scheduler::give_state(Sequence& sequence) {
  if (sequence.id != kNoState) return true;
  if (free_states() == 0 && !cache_.evict()) {
    const auto idle = std::ranges::find_if(
        sequences_, [](const Sequence& other) { return other.id != kNoState && !other.admitted; });
    if (idle == sequences_.end()) return false;
    drop_state(*idle);
  }
  sequence.id = store().open();
  return true;
}

void Scheduler::drop_state(Sequence& sequence) {
  if (sequence.id != kNoState) store().close(std::exchange(sequence.id, kNoState));
  sequence.computed = 0;
}

void Scheduler::add_to_cache(const Sequence& sequence) { cache_.add(sequence, free_states() == 0); }

// From the prefix cache, or else from a session that is not running.
bool Scheduler::reclaim_unused_pages(const Sequence& spared) {
  if (cache_.evict()) return true;
  for (Sequence& sequence : sequences_) {
    if (sequence.admitted || sequence.computed == 0 || &sequence == &spared) continue;
    keep(sequence, 0);
    return true;
  }
  return false;
}

// The sequence keeps its tokens, and computes them again when there is room, to the same bits.
bool Scheduler::preempt_newer_than(Place older, int least_turn) {
  for (auto newest = std::prev(sequences_.end()); newest != older; --newest) {
    if (!newest->admitted || newest->in_batch > 0 || newest->turn < least_turn) continue;
    if (newest->computed > 0) ++newest->result.preemptions;
    keep(*newest, 0);
    newest->admitted = false;
    return true;
  }
  return false;
}

}  // namespace isobit
