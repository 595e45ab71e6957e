#include "grammar/matcher.h"

#include <algorithm>

namespace isobit {
namespace {

// Past this many states at one length, finding the plain length may cost more than it saves.
constexpr size_t kMostPlainStates = 32;

void tidy_states(std::vector<Automaton::State>& states) {
  std::ranges::sort(states);
  states.erase(std::unique(states.begin(), states.end()), states.end());
}

// The UTF-8 of the first and last character of each block of plain characters.
const std::vector<std::pair<std::string, std::string>>& plain_blocks() {
  static const auto blocks = [] {
    std::vector<std::pair<std::string, std::string>> ends;
    for (const auto& [first, last] : utf8_blocks(plain_characters())) {
      ends.emplace_back(to_utf8({first}), to_utf8({last}));
    }
    return ends;
  }();
  return blocks;
}

}  // namespace

Matcher::Matcher(const Rules& rules, const TokenTrie& trie)
    : Automaton(rules, trie.depth() + 1), trie_(&trie) {}

Matcher::State Matcher::advance(State state, Token token, std::string_view text) {
  if (trie_->is_end(token)) {
    const State named = after_token(state, token, false);
    return accepts(named) ? named : accepts(state) ? state : kDead;
  }
  const bool has_text = !trie_->tokenizer().piece(token).empty();
  return either(after_token(state, token, has_text), has_text ? after(state, text) : kDead);
}

const TokenSet& Matcher::allowed(State state, bool drops_space) {
  const TokenSet*& known = masks_[{state, drops_space}];
  if (known != nullptr) return *known;
  if (const State other = alike(state); other != state) {
    known = &allowed(other, drops_space);
    return *known;
  }
  TokenSet tokens = walk_trie(state, drops_space);
  std::set<Token> excepted;
  for (const Rules::Node& form : token_forms(state)) {
    if (form.kind == Rules::Kind::token) {
      tokens.add(form.target);
    } else if (excepted.size() < 2 && excepted.insert(form.target).second) {
      TokenSet others = trie_->with_text();
      others.remove(form.target);
      tokens.add(others);
    }
  }
  for (const Token end : trie_->tokenizer().end_tokens()) {
    tokens.remove(end);
    if (advance(state, end, "") != kDead) tokens.add(end);
  }
  const auto [mask, is_new] = distinct_masks_.insert(std::move(tokens));
  if (is_new) mask_memory_ += mask->memory();
  known = &*mask;
  return *known;
}

TokenSet Matcher::walk_trie(State state, bool drops_space) {
  const int plain = drops_space ? 0 : plain_length(state);
  TokenSet tokens = trie_->plain(plain);
  const std::vector<TokenTrie::Node>& nodes = trie_->nodes();
  std::vector<State> path(trie_->depth() + 1, state);
  for (size_t at = 0; at < nodes.size();) {
    const TokenTrie::Node& node = nodes[at];
    const bool is_dropped = drops_space && node.depth == 0 && node.byte == ' ';
    const State next = node.plain_length <= plain ? kDead
                       : is_dropped               ? state
                                                  : after(path[node.depth], node.byte);
    if (next == kDead) {
      at = node.skip;
      continue;
    }
    if (node.token >= 0) tokens.add(node.token);
    path[node.depth + 1] = next;
    ++at;
  }
  return tokens;
}

int Matcher::plain_length(State state) {
  std::vector<State> states = {state};
  std::vector<State> next;
  for (int length = 0; length < TokenTrie::kLongestPlain; ++length) {
    next.clear();
    for (const State from : states) {
      const std::vector<State>& reached = after_plain(from);
      next.insert(next.end(), reached.begin(), reached.end());
    }
    tidy_states(next);
    if (next.front() == kDead || next.size() > kMostPlainStates) return length;
    std::swap(states, next);
  }
  return TokenTrie::kLongestPlain;
}

const std::vector<Matcher::State>& Matcher::after_plain(State state) {
  if (const auto known = after_plain_.find(state); known != after_plain_.end())
    return known->second;
  std::vector<State> reached;
  for (const auto& [first, last] : plain_blocks()) {
    std::vector<State> states = {state};
    for (size_t i = 0; i < first.size(); ++i) {
      std::vector<State> next;
      const int low = static_cast<uint8_t>(first[i]);
      for (int byte = low; byte <= static_cast<uint8_t>(last[i]); ++byte) {
        if (byte > low && byte_class(byte) == byte_class(byte - 1)) continue;
        for (const State from : states) next.push_back(after(from, static_cast<uint8_t>(byte)));
      }
      tidy_states(next);
      if (next.front() == kDead) return after_plain_[state] = {kDead};
      states = std::move(next);
    }
    reached.insert(reached.end(), states.begin(), states.end());
  }
  tidy_states(reached);
  return after_plain_[state] = std::move(reached);
}

std::shared_ptr<SharedMatcher> CompiledGrammar::shared_matcher() {
  const std::lock_guard lock(mutex_);
  if (!shared_ || shared_->is_spent) shared_ = std::make_shared<SharedMatcher>(rules_, *trie_);
  return shared_;
}

}  // namespace isobit
