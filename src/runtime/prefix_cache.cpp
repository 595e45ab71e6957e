#include "runtime/prefix_cache.h"

#include <algorithm>
#include <utility>

namespace isobit {
namespace {

bool may_share(const HeldState& a, const HeldState& b) {
  return a.long_rope == b.long_rope && a.reuse.enabled && b.reuse.enabled &&
         a.reuse.salt == b.reuse.salt;
}

// With just the tokens that a stranger must know to take all that is computed.
HeldState entry_for(HeldState state) {
  int length = std::min(state.length(), round_up(state.computed, kTileKeys));
  if (const auto end = state.ends.lower_bound(state.computed); end != state.ends.end()) {
    length = std::min(length, *end);
  }
  state.tokens.resize(length);
  state.ends.erase(state.ends.upper_bound(length), state.ends.end());
  return state;
}

}  // namespace

int common_prefix(std::span<const Token> a, std::span<const Token> b) {
  return static_cast<int>(std::mismatch(a.begin(), a.end(), b.begin(), b.end()).first - a.begin());
}

int revealed_prefix(const HeldState& state, const HeldState& taker) {
  if (!may_share(state, taker)) return 0;
  const int shared = common_prefix(state.tokens, taker.tokens);
  if (state.owner == taker.owner) return shared;
  const auto beyond = state.ends.upper_bound(shared);
  const int whole_prompt = beyond == state.ends.begin() ? 0 : *std::prev(beyond);
  return std::max(whole_prompt, shared / kTileKeys * kTileKeys);
}

void PrefixMatch::consider(const HeldState& state, const Sequence& taker,
                           const SequenceStore& store) {
  // The outputs from next_wanted() on are needed, so those rows cannot come from elsewhere.
  const int shared = std::min({revealed_prefix(state, taker), state.computed, taker.next_wanted()});
  longest_shared = std::max(longest_shared, shared);
  if (shared <= length || !store.can_keep(state.id, shared)) return;
  source = &state;
  length = shared;
}

bool PrefixCache::covers(const HeldState& longer, const HeldState& shorter) const {
  return may_share(longer, shorter) && longer.computed >= shorter.computed &&
         common_prefix(longer.tokens, shorter.tokens) == shorter.length() &&
         store_->can_keep(longer.id, shorter.computed) &&
         // A windowed state that has moved on may have lost what a shorter one can go back to.
         (longer.computed == shorter.computed || store_->can_keep(longer.id, 1));
}

void PrefixCache::add(const HeldState& state, bool store_is_full) {
  if (!enabled() || !state.reuse.enabled || state.computed == 0) return;
  HeldState fresh = entry_for(state);
  for (auto entry = entries_.begin(); entry != entries_.end();) {
    // Otherwise the number of entries would tell a stranger that its guess was right.
    if (covers(*entry, fresh) && revealed_prefix(*entry, fresh) == fresh.length()) {
      entry->ends.merge(fresh.ends);
      return entries_.splice(entries_.end(), entries_, entry);
    }
    if (covers(fresh, *entry)) {
      fresh.ends.merge(entry->ends);
      store_->close(entry->id);
      entry = entries_.erase(entry);
      store_is_full = false;
    } else {
      ++entry;
    }
  }
  if ((size() == capacity_ || store_is_full) && !evict()) return;
  // In a list of its own until nothing can fail.
  std::list<HeldState> added;
  added.emplace_back(std::move(fresh)).id = store_->fork(state.id);
  entries_.splice(entries_.end(), added);
}

void PrefixCache::find(const Sequence& taker, PrefixMatch& match) {
  auto best = entries_.end();
  for (auto entry = entries_.begin(); entry != entries_.end(); ++entry) {
    match.consider(*entry, taker, *store_);
    if (match.source == &*entry) best = entry;
  }
  // Sharing a template's first tokens is no reason to keep a long entry.
  if (best != entries_.end() && 2 * match.length >= best->computed) {
    entries_.splice(entries_.end(), entries_, best);
  }
}

bool PrefixCache::evict() {
  if (entries_.empty()) return false;
  store_->close(entries_.front().id);
  entries_.pop_front();
  return true;
}

}  // namespace isobit
