#pragma once

#include <atomic>
#include <map>
#include <memory>
#include <mutex>
#include <set>

#include "grammar/automaton.h"
#include "grammar/limits.h"
#include "grammar/token_trie.h"

namespace isobit {

// A grammar over a vocabulary: its automaton, and the tokens that each state allows.
class Matcher : public Automaton {
 public:
  // Both must outlive it.
  Matcher(const Rules& rules, const TokenTrie& trie);

  // `text` is the token's piece, less any dropped space. An end token that the grammar does not
  // name leaves a complete state as it is.
  State advance(State state, Token token, std::string_view text);
  // The tokens that advance() takes, with `drops_space` if a first space would not count.
  const TokenSet& allowed(State state, bool drops_space);

  size_t memory_with_masks() const { return memory() + mask_memory_; }

 private:
  TokenSet walk_trie(State state, bool drops_space);
  // A length up to which every plain text may follow.
  int plain_length(State state);
  // The states after each plain character, which are kDead alone if any is.
  const std::vector<State>& after_plain(State state);

  const TokenTrie* trie_;
  std::set<TokenSet> distinct_masks_;
  std::map<std::pair<State, bool>, const TokenSet*> masks_;
  std::map<State, std::vector<State>> after_plain_;
  size_t mask_memory_ = 0;
};

// A matcher that replies use in turn, until it has taken as many steps as one reply begins with, or
// has outgrown the cache. So what a reply can do here, it could have done with a matcher of its
// own.
struct SharedMatcher {
  SharedMatcher(const Rules& rules, const TokenTrie& trie) : matcher(rules, trie) {
    matcher.charge_to(&allowance);
  }

  std::mutex mutex;
  Matcher matcher;
  size_t allowance = kMaxSavedWork;
  std::atomic<bool> is_spent = false;
};

// What the replies that use one grammar share.
class CompiledGrammar {
 public:
  CompiledGrammar(Rules rules, std::shared_ptr<const TokenTrie> trie,
                  size_t cache_bytes = kMaxCacheBytes)
      : rules_(std::move(rules)), trie_(std::move(trie)), cache_bytes_(cache_bytes) {}

  const Rules& rules() const { return rules_; }
  const TokenTrie& trie() const { return *trie_; }
  size_t cache_bytes() const { return cache_bytes_; }

  // A new one, if the last is spent.
  std::shared_ptr<SharedMatcher> shared_matcher();

 private:
  Rules rules_;
  std::shared_ptr<const TokenTrie> trie_;
  size_t cache_bytes_;
  std::mutex mutex_;
  std::shared_ptr<SharedMatcher> shared_;
};

}  // namespace isobit
