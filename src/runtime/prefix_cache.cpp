#include "runtime/prefix_cache.h"

#include <algorithm>

namespace isobit {
namespace {

std::span<const Token> computed_tokens(const HeldState& state) {
  return std::span(state.tokens).first(state.computed);
}

}  // namespace

int common_prefix(std::span<const Token> a, std::span<const Token> b) {
  return static_cast<int>(std::mismatch(a.begin(), a.end(), b.begin(), b.end()).first - a.begin());
}

void PrefixMatch::consider(const HeldState& state, std::span<const Token> wanted, bool long_rope,
                           const SequenceStore& store) {
  if (state.long_rope != long_rope) return;
  const int shared = common_prefix(computed_tokens(state), wanted);
  longest_shared = std::max(longest_shared, shared);
  if (shared <= length || !store.can_keep(state.id, shared)) return;
  source = &state;
  length = shared;
}

bool PrefixCache::covers(const HeldState& longer, const HeldState& shorter) const {
  return longer.long_rope == shorter.long_rope && longer.computed >= shorter.computed &&
         common_prefix(longer.tokens, computed_tokens(shorter)) == shorter.computed &&
         store_->can_keep(longer.id, shorter.computed) &&
         // A windowed state that has moved on may have lost what a shorter one can go back to.
         (longer.computed == shorter.computed || store_->can_keep(longer.id, 1));
}

void PrefixCache::add(const HeldState& state) {
  if (!enabled() || state.computed == 0) return;
  for (auto entry = entries_.begin(); entry != entries_.end();) {
    if (covers(*entry, state)) return entries_.splice(entries_.end(), entries_, entry);
    if (covers(state, *entry)) {
      store_->close(entry->id);
      entry = entries_.erase(entry);
    } else {
      ++entry;
    }
  }
  if (size() == capacity_) evict();
  const std::span<const Token> tokens = computed_tokens(state);
  entries_.push_back(
      {store_->fork(state.id), {tokens.begin(), tokens.end()}, state.computed, state.long_rope});
}

void PrefixCache::find(std::span<const Token> wanted, bool long_rope, PrefixMatch& match) {
  auto best = entries_.end();
  for (auto entry = entries_.begin(); entry != entries_.end(); ++entry) {
    match.consider(*entry, wanted, long_rope, *store_);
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
