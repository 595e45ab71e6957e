#pragma once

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

// Where one reply stands in a grammar.
struct GrammarPlace {
  std::shared_ptr<Matcher> matcher;
  Automaton::State state = Automaton::kDead;
  size_t allowance = kMaxSavedWork;
};

// What the replies that use one grammar share.
class CompiledGrammar {
 public:
  CompiledGrammar(Rules rules, std::shared_ptr<const TokenTrie> trie,
                  size_t cache_bytes = kMaxCacheBytes)
      : rules_(std::move(rules)), trie_(std::move(trie)), cache_bytes_(cache_bytes) {}

  const Rules& rules() const { return rules_; }
  const TokenTrie& trie() const { return *trie_; }

  // Lets the caller use `place` for one token's work, while it holds the lock. A matcher that has
  // outgrown the cache is replaced, and `place` moves to the new one.
  std::unique_lock<std::mutex> visit(GrammarPlace& place);

 private:
  Rules rules_;
  std::shared_ptr<const TokenTrie> trie_;
  size_t cache_bytes_;
  std::mutex mutex_;
  std::shared_ptr<Matcher> matcher_;
};

}  // namespace isobit
