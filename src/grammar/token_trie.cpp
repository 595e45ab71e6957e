#include "grammar/token_trie.h"

#include <algorithm>
#include <bit>
#include <cstring>
#include <limits>

#include "text/unicode.h"
#include "text/utf8_stream.h"

namespace isobit {
namespace {

constexpr uint8_t kNotPlain = 255;

uint8_t plain_length(std::string_view text) {
  if (Utf8Stream().push(text) != text) return kNotPlain;
  const std::vector<CodePoint> codes = to_code_points(text);
  const auto is_plain = [](CodePoint code) { return plain_characters().contains(code); };
  const bool is_short = codes.size() <= TokenTrie::kLongestPlain;
  return is_short && std::ranges::all_of(codes, is_plain) ? codes.size() : kNotPlain;
}

}  // namespace

const CodeSet& plain_characters() {
  static const CodeSet plain =
      ~CodeSet{{0, 0x1f}, {'"', '"'}, {'\\', '\\'}, {0x7f, 0x7f}, {0x2028, 0x2029}};
  return plain;
}

void TokenSet::add(const TokenSet& other) {
  for (size_t i = 0; i < words_.size(); ++i) words_[i] |= other.words_[i];
}

void TokenSet::restrict(std::span<float> logits) const {
  constexpr float kBanned = -std::numeric_limits<float>::infinity();
  const size_t whole = std::min(words_.size(), logits.size() / 64);
  for (size_t i = 0; i < whole; ++i) {
    float* group = &logits[i * 64];
    if (words_[i] == 0) {
      std::fill_n(group, 64, kBanned);
      continue;
    }
    for (uint64_t banned = ~words_[i]; banned != 0; banned &= banned - 1) {
      group[std::countr_zero(banned)] = kBanned;
    }
  }
  // A model may have more rows than its vocabulary has tokens.
  for (size_t i = whole * 64; i < logits.size(); ++i) {
    if (i / 64 >= words_.size() || (words_[i / 64] >> (i % 64) & 1) == 0) logits[i] = kBanned;
  }
}

bool TokenSet::operator<(const TokenSet& other) const {
  return std::memcmp(words_.data(), other.words_.data(), memory()) < 0;
}

TokenTrie::TokenTrie(const Tokenizer& tokenizer)
    : tokenizer_(&tokenizer),
      all_(tokenizer.size()),
      with_text_(all_),
      plain_(kLongestPlain + 1, all_) {
  std::vector<std::pair<std::string_view, Token>> spellings;
  for (Token token = 0; token < tokenizer.size(); ++token) {
    all_.add(token);
    if (!is_end(token)) spellings.emplace_back(spelled(token), token);
  }
  std::sort(spellings.begin(), spellings.end());
  for (const auto& [spelling, token] : spellings) {
    sorted_.push_back(token);
    joined_ += spelling;
    ends_.push_back(joined_.size());
  }
  build_nodes();
  for (int length = 1; length <= kLongestPlain; ++length) plain_[length].add(plain_[length - 1]);
}

void TokenTrie::build_nodes() {
  std::vector<int> path;
  const auto leave_to = [&](size_t depth) {
    for (; path.size() > depth; path.pop_back()) {
      nodes_[path.back()].skip = static_cast<int>(nodes_.size());
    }
  };
  for (const Token token : sorted_) {
    const std::string_view text = tokenizer_->piece(token);
    if (text.empty()) continue;
    size_t shared = 0;
    while (shared < std::min(path.size(), text.size() - 1) &&
           nodes_[path[shared]].byte == static_cast<uint8_t>(text[shared])) {
      ++shared;
    }
    leave_to(shared);
    for (const char byte : text.substr(shared)) {
      nodes_.push_back({0, static_cast<int>(path.size()), -1, static_cast<uint8_t>(byte), 0});
      path.push_back(static_cast<int>(nodes_.size()) - 1);
    }
    nodes_.back().token = token;
    depth_ = std::max(depth_, static_cast<int>(text.size()));
    with_text_.add(token);
    const uint8_t length = plain_length(text);
    if (length != kNotPlain) plain_[length].add(token);
    for (const int id : path) nodes_[id].plain_length = std::max(nodes_[id].plain_length, length);
  }
  leave_to(0);
}

bool TokenTrie::is_end(Token token) const {
  return std::ranges::count(tokenizer_->end_tokens(), token) > 0;
}

std::string_view TokenTrie::spelled(Token token) const {
  const std::string_view piece = tokenizer_->piece(token);
  return piece.empty() ? tokenizer_->spelling(token) : piece;
}

void TokenTrie::find_holding(std::string_view part, std::vector<Token>& found) const {
  for (size_t at = joined_.find(part); at != std::string::npos; at = joined_.find(part, at + 1)) {
    const auto end = std::ranges::upper_bound(ends_, at);
    if (at + part.size() <= *end) found.push_back(sorted_[end - ends_.begin()]);
  }
}

void TokenTrie::find_starting_with(std::string_view start, std::vector<Token>& found) const {
  auto token = std::ranges::lower_bound(sorted_, start, {}, [&](Token id) { return spelled(id); });
  for (; token != sorted_.end() && spelled(*token).starts_with(start); ++token) {
    found.push_back(*token);
  }
}

void TokenTrie::find_starts_of(std::string_view text, std::vector<Token>& found) const {
  for (; !text.empty(); text.remove_suffix(1)) {
    auto token = std::ranges::lower_bound(sorted_, text, {}, [&](Token id) { return spelled(id); });
    for (; token != sorted_.end() && spelled(*token) == text; ++token) found.push_back(*token);
  }
}

}  // namespace isobit
