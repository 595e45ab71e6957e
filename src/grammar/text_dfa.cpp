#include "grammar/text_dfa.h"

#include <algorithm>
#include <set>

namespace isobit {
namespace {

constexpr CodeRange kEveryCharacter = {0, kLastCodePoint};

constexpr size_t kStatesForLengths = 4000;

TextDfa lengths(int least, int most) {
  return TextDfa::explore(0, [&](int length, const auto& go) {
    if (most < 0) go(kEveryCharacter, std::min(length + 1, least));
    if (length < most) go(kEveryCharacter, length + 1);
    return length >= least;
  });
}

}  // namespace

TextDfa TextDfa::any() { return lengths(0, -1); }

TextDfa TextDfa::of_length(int least, int most) const {
  std::set<int> reached = {0};
  size_t total = 0;
  for (int length = 0; length < most; ++length) {
    std::set<int> next;
    for (const int id : reached) {
      for (const Edge& edge : states[id].edges) next.insert(edge.to);
      total += states[id].edges.size() / 32;
    }
    reached = std::move(next);
    total += std::max<size_t>(reached.size(), 1);
    if (total <= kStatesForLengths) continue;
    most = std::min(most, std::max(length, least));
    break;
  }
  return *this & lengths(least, most);
}

TextDfa TextDfa::of_words(const std::vector<std::string>& words) {
  std::vector<std::map<CodePoint, int>> trie(1);
  std::vector<bool> is_word(1);
  for (const std::string& word : words) {
    int node = 0;
    for (const CodePoint code : to_code_points(word)) {
      node = trie[node].try_emplace(code, static_cast<int>(trie.size())).first->second;
      if (node == std::ssize(trie)) trie.emplace_back();
    }
    is_word.resize(trie.size());
    is_word[node] = true;
  }
  return explore(0, [&](int node, const auto& go) -> bool {
    for (const auto& [code, next] : trie[node]) go({code, code}, next);
    return is_word[node];
  });
}

bool TextDfa::matches(std::string_view text) const {
  int state = 0;
  for (const CodePoint code : to_code_points(text)) {
    const std::vector<Edge>& edges = states[state].edges;
    const auto edge =
        std::ranges::lower_bound(edges, code, {}, [](const Edge& one) { return one.on.last; });
    if (edge == edges.end() || edge->on.first > code) return false;
    state = edge->to;
  }
  return states[state].accepts;
}

bool TextDfa::empty() const { return std::ranges::none_of(states, &State::accepts); }

size_t TextDfa::size() const {
  size_t total = 0;
  for (const State& state : states) total += 1 + state.edges.size();
  return total;
}

TextDfa TextDfa::operator&(const TextDfa& other) const {
  return explore(std::pair(0, 0), [&](std::pair<int, int> pair, const auto& go) {
    const State& mine = states[pair.first];
    const State& theirs = other.states[pair.second];
    auto a = mine.edges.begin();
    auto b = theirs.edges.begin();
    while (a != mine.edges.end() && b != theirs.edges.end()) {
      const CodeRange both = {std::max(a->on.first, b->on.first), std::min(a->on.last, b->on.last)};
      if (both.first <= both.last) go(both, {a->to, b->to});
      ++(a->on.last < b->on.last ? a : b);
    }
    return mine.accepts && theirs.accepts;
  });
}

TextDfa TextDfa::operator~() const {
  constexpr int kOutside = -1;
  const State outside;
  return explore(0, [&](int id, const auto& go) {
    const State& state = id == kOutside ? outside : states[id];
    CodePoint next = 0;
    for (const Edge& edge : state.edges) {
      if (edge.on.first > next) go({next, edge.on.first - 1}, kOutside);
      go(edge.on, edge.to);
      next = edge.on.last + 1;
    }
    if (next <= kLastCodePoint) go({next, kLastCodePoint}, kOutside);
    return !state.accepts;
  });
}

}  // namespace isobit
