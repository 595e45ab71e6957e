#pragma once

#include <list>

#include "graph/backend.h"
#include "runtime/sequence.h"

namespace isobit {

int common_prefix(std::span<const Token> a, std::span<const Token> b);

// The best start for a text among several states.
struct PrefixMatch {
  // `wanted` is the text's tokens that may be taken from another state.
  void consider(const HeldState& state, std::span<const Token> wanted, bool long_rope,
                const SequenceStore& store);

  const HeldState* source = nullptr;
  int length = 0;
  int longest_shared = 0;  // with any state, even one that cannot go back that far
};

// Forks of sequences, kept for later prompts that start alike. They share their pages with each
// other and with the sessions. The least recently used goes first.
class PrefixCache {
 public:
  PrefixCache(SequenceStore& store, int capacity) : store_(&store), capacity_(capacity) {}

  bool enabled() const { return capacity_ > 0; }
  int size() const { return static_cast<int>(entries_.size()); }

  void add(const HeldState& state);
  // Improves `match`, if an entry is better.
  void find(std::span<const Token> wanted, bool long_rope, PrefixMatch& match);
  // Returns false if there was no entry.
  bool evict();

 private:
  bool covers(const HeldState& longer, const HeldState& shorter) const;

  SequenceStore* store_;
  int capacity_;
  std::list<HeldState> entries_;  // the most recently used last
};

}  // namespace isobit
