// How the scheduler shares out memory, and finds what a request need not compute.

#include <algorithm>

#include "runtime/scheduler.h"

namespace isobit {
namespace {

// Fewer shared tokens than this are not worth a wait or a checkpoint.
constexpr int kWorthSharing = 32;

// The tokens whose state may come from elsewhere: the outputs of the rest are needed.
std::span<const Token> shareable(const Sequence& sequence) {
  return std::span(sequence.tokens).first(sequence.next_wanted());
}

}  // namespace

void Scheduler::admit_waiting() {
  for (Sequence& sequence : sequences_) {
    if (sequence.busy) choose_rotation(sequence);
  }
  const auto lacks_room = [&](const Sequence& newcomer) {
    int pages = 0;
    for (const Sequence& other : sequences_) {
      if (other.admitted || &other == &newcomer)
        pages += store().pages_to_add(other.id, other.waiting());
    }
    return pages > store().free_pages();
  };
  for (Sequence& sequence : sequences_) {
    if (!sequence.busy || sequence.admitted) continue;
    if (cache_.enabled()) {
      if (waits_for_another(sequence)) continue;
      adopt_longest_prefix(sequence);
    }
    while (lacks_room(sequence)) {
      // Later requests wait too, or short ones could keep a long one out for ever.
      if (!reclaim_unused_pages(sequence)) return;
    }
    sequence.admitted = true;
    if (sequence.result.tokens.empty()) sequence.result.reused_tokens = sequence.computed;
  }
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
    if (!other.admitted || other.long_rope != sequence.long_rope) continue;
    if (other.waiting() < kWorthSharing) continue;
    const int shared = common_prefix(other.tokens, shareable(sequence));
    if (shared < std::max(other.computed, sequence.computed) + kWorthSharing) continue;
    if (model_.forgets) other.checkpoints.insert(shared);
    return true;
  }
  return false;
}

void Scheduler::adopt_longest_prefix(Sequence& sequence) {
  PrefixMatch match = {.length = sequence.computed};
  for (const Sequence& other : sequences_) {
    match.consider(other, shareable(sequence), sequence.long_rope, store());
  }
  cache_.find(shareable(sequence), sequence.long_rope, match);
  if (match.source != nullptr) {
    store().close(sequence.id);
    sequence.id = store().fork(match.source->id);
    keep(sequence, match.length);
  }
  if (!model_.forgets) return;
  // The next prompt is likely to part from this one where this one parted from the others, or near
  // its end.
  if (match.longest_shared >= sequence.computed + kWorthSharing) {
    sequence.checkpoints.insert(match.longest_shared);
  }
  const int near_end = static_cast<int>(sequence.request.prompt.size()) - reserved_.checkpoint_gap;
  if (near_end > sequence.computed) sequence.checkpoints.insert(near_end);
}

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
bool Scheduler::preempt_newer_than(Place older) {
  for (auto newest = std::prev(sequences_.end()); newest != older; --newest) {
    if (!newest->admitted || newest->in_batch > 0) continue;
    if (newest->computed > 0) ++newest->result.preemptions;
    keep(*newest, 0);
    newest->admitted = false;
    return true;
  }
  return false;
}

}  // namespace isobit
