#pragma once

#include <cstdint>
#include <span>
#include <string>
#include <string_view>
#include <vector>

#include "grammar/code_set.h"
#include "text/tokenizer.h"

namespace isobit {

// A bit for each token.
class TokenSet {
 public:
  explicit TokenSet(int tokens) : words_((tokens + 63) / 64) {}

  void add(Token token) { words_[token / 64] |= uint64_t{1} << (token % 64); }
  void remove(Token token) { words_[token / 64] &= ~(uint64_t{1} << (token % 64)); }
  void add(const TokenSet& other);
  // Sets the logits of all other tokens to -infinity.
  void restrict(std::span<float> logits) const;

  size_t memory() const { return words_.size() * sizeof(uint64_t); }
  bool operator<(const TokenSet& other) const;

 private:
  std::vector<uint64_t> words_;
};

// Those that both a JSON string and the . of a pattern take as they are.
const CodeSet& plain_characters();

// A vocabulary, arranged for finding the tokens that a grammar allows.
//
// Most tokens are plain: made of whole plain characters. Where any plain text
// of some length may come, those that are no longer are allowed at once, and only the rest are
// tried.
class TokenTrie {
 public:
  static constexpr int kLongestPlain = 24;  // in characters

  // Each node is followed by those under it. Tokens with the same text have a node each.
  struct Node {
    int skip;  // the next node that is not under this one
    int depth;
    Token token;  // or -1
    uint8_t byte;
    uint8_t plain_length;  // of the longest token here or below; 255 if one is not plain
  };

  explicit TokenTrie(const Tokenizer& tokenizer);

  const Tokenizer& tokenizer() const { return *tokenizer_; }
  bool is_end(Token token) const;
  // Of the tokens that have text and do not end a reply.
  const std::vector<Node>& nodes() const { return nodes_; }
  int depth() const { return depth_; }
  const TokenSet& with_text() const { return with_text_; }
  const TokenSet& plain(int most_characters) const { return plain_[most_characters]; }
  const TokenSet& all() const { return all_; }

  // Its text, or a control token's spelling. The searches are in these.
  std::string_view spelled(Token token) const;
  void find_holding(std::string_view part, std::vector<Token>& found) const;
  void find_starting_with(std::string_view start, std::vector<Token>& found) const;
  void find_starts_of(std::string_view text, std::vector<Token>& found) const;

 private:
  void build_nodes();

  const Tokenizer* tokenizer_;
  std::vector<Token> sorted_;
  std::string joined_;        // the spellings of sorted_
  std::vector<size_t> ends_;  // of each in joined_
  std::vector<Node> nodes_;
  int depth_ = 0;
  TokenSet all_;
  TokenSet with_text_;
  std::vector<TokenSet> plain_;
};

}  // namespace isobit
