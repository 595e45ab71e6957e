#pragma once

#include <compare>
#include <map>
#include <string>
#include <string_view>
#include <vector>

#include "base/fail.h"
#include "grammar/code_set.h"
#include "grammar/limits.h"

namespace isobit {

// A regular set of texts, as a deterministic automaton over characters that starts in state 0.
// Unlike rules of a grammar, such sets can be intersected. Making one throws if it is too large.
struct TextDfa {
  struct Edge {
    CodeRange on;
    int to;
  };
  struct State {
    std::vector<Edge> edges;  // in order, and apart
    bool accepts = false;
  };

  // Makes a state for each key that `start` leads to. `visit(key, go)` calls `go(range, next_key)`
  // for rising ranges, and returns whether the key accepts.
  template <class Key, class Visit>
  static TextDfa explore(const Key& start, Visit visit);

  static TextDfa any();
  static TextDfa of_words(const std::vector<std::string>& words);

  bool matches(std::string_view text) const;
  bool empty() const;
  // A measure of the work that it took to make.
  size_t size() const;

  TextDfa operator&(const TextDfa& other) const;
  TextDfa operator~() const;
  // `most` may be -1, for no limit. Each length has its own states, so a large one is lowered.
  TextDfa of_length(int least, int most) const;

  std::vector<State> states;
};

template <class Key, class Visit>
TextDfa TextDfa::explore(const Key& start, Visit visit) {
  std::map<Key, int> ids = {{start, 0}};
  std::vector<const Key*> keys = {&ids.begin()->first};
  TextDfa dfa;
  for (size_t edges = 0; dfa.states.size() < keys.size();) {
    State state;
    state.accepts = visit(*keys[dfa.states.size()], [&](CodeRange on, const Key& next) {
      const auto [entry, is_new] = ids.try_emplace(next, static_cast<int>(keys.size()));
      if (is_new) keys.push_back(&entry->first);
      if (state.edges.empty() || state.edges.back().to != entry->second ||
          state.edges.back().on.last + 1 != on.first) {
        state.edges.push_back({on, entry->second});
      }
      state.edges.back().on.last = on.last;
    });
    edges += state.edges.size();
    if (keys.size() > kMaxDfaStates || edges > kMaxDfaEdges) {
      fail("it needs more than ", kMaxDfaStates, " states or ", kMaxDfaEdges, " transitions");
    }
    dfa.states.push_back(std::move(state));
  }
  return dfa;
}

}  // namespace isobit
