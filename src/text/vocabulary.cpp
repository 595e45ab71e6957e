#include "text/vocabulary.h"

#include <algorithm>
#include <array>
#include <set>

#include "base/fail.h"
#include "io/text_file.h"
#include "text/unicode.h"

namespace isobit {
namespace {

constexpr std::string_view kTokensKey = "tokenizer.ggml.tokens";
constexpr std::string_view kTypesKey = "tokenizer.ggml.token_type";

// Files name one EOS at most, and it is often not the token that ends a turn.
constexpr std::array<std::string_view, 8> kEndSpellings = {
    "<|endoftext|>", "<|end_of_text|>", "<|end|>",       "<|im_end|>",
    "<|eot_id|>",    "<|eom_id|>",      "<end_of_turn>", "<｜end▁of▁sentence｜>"};

// By GGUF's token type, from 1: normal, unknown, control, user-defined, unused, byte.
constexpr std::array<TokenKind, 6> kKindOfType = {TokenKind::normal,  TokenKind::control,
                                                  TokenKind::control, TokenKind::added,
                                                  TokenKind::unused,  TokenKind::byte};

uint64_t hash_of(std::string_view text) { return std::hash<std::string_view>()(text); }

bool is_marker(std::string_view spelling) {
  // SentencePiece's sign for a space is no sign of markup.
  constexpr std::string_view kSpaceSign = "▁";
  while (spelling.starts_with(kSpaceSign)) spelling.remove_prefix(kSpaceSign.size());
  return looks_like_marker(spelling);
}

}  // namespace

Vocabulary::Vocabulary(const gguf::Metadata& metadata)
    : spellings_(metadata.texts(kTokensKey)),
      kinds_(spellings_.size(), TokenKind::normal),
      index_(spellings_.size()) {
  if (spellings_.empty()) fail("key ", quote(kTokensKey), ": expected tokens, found none");
  if (metadata.has(kTypesKey)) read_kinds(metadata);
  read_roles(metadata);
  for (Token token = 0; token < size(); ++token) {
    Token& held = index_.slot(hash_of(spelling(token)),
                              [&](Token other) { return spelling(other) == spelling(token); });
    if (held == kNoToken || (is_text(token) && !is_text(held))) held = token;
  }
}

Token Vocabulary::find(std::string_view spelling) const {
  return index_.find(hash_of(spelling), [&](Token token) { return spellings_[token] == spelling; });
}

Token Vocabulary::checked_id(std::string_view key, int64_t id) const {
  if (id < 0 || id >= size()) {
    fail("key ", quote(key), ": expected an id from 0 to ", size() - 1, ", found ", id);
  }
  return static_cast<Token>(id);
}

void Vocabulary::check_count(std::string_view key, size_t count) const {
  if (count != spellings_.size()) {
    fail("key ", quote(key), ": expected ", size(), " items, one for each token, found ", count);
  }
}

void Vocabulary::read_kinds(const gguf::Metadata& metadata) {
  const std::vector<int64_t> types = metadata.integers(kTypesKey);
  check_count(kTypesKey, types.size());
  for (Token token = 0; token < size(); ++token) {
    const int64_t type = types[token];
    if (type < 1 || type > std::ssize(kKindOfType)) {
      fail("key ", quote(kTypesKey), ": token ", token, ": expected a type from 1 to ",
           kKindOfType.size(), ", found ", type);
    }
    TokenKind& kind = kinds_[token];
    kind = kKindOfType[type - 1];
    if (kind != TokenKind::added && kind != TokenKind::control) continue;
    // These are cut out of the text, which must not cut a character.
    require_utf8(spelling(token), concat("key ", quote(kTokensKey), ": token ", token));
    if (kind == TokenKind::added && is_marker(spelling(token))) kind = TokenKind::marker;
  }
}

void Vocabulary::read_roles(const gguf::Metadata& metadata) {
  constexpr std::string_view kPrefix = "tokenizer.ggml.";
  constexpr std::string_view kSuffix = "_token_id";
  std::set<Token> ends;
  for (const auto& [key, value] : metadata.values()) {
    if (!key.starts_with(kPrefix) || !key.substr(kPrefix.size()).ends_with(kSuffix)) continue;
    const int64_t id = metadata.integer(key);
    if (id == -1 || id == UINT32_MAX) continue;  // how some converters say "none"
    const Token token = checked_id(key, id);
    const auto role = key.substr(kPrefix.size(), key.size() - kPrefix.size() - kSuffix.size());
    if (role == "bos") bos_ = token;
    if (role == "eos") eos_ = token;
    if (role == "unknown") unknown_ = token;
    if (role == "eos" || role == "eot" || role == "eom") ends.insert(token);
  }
  for (Token token = 0; token < size(); ++token) {
    const std::string_view text = spelling(token);
    if (std::count(kEndSpellings.begin(), kEndSpellings.end(), text) > 0) ends.insert(token);
    if (token != bos_ && !ends.contains(token)) continue;
    // Many files give these another type, which would show them and let a user type them.
    if (kind(token) == TokenKind::marker ||
        (kind(token) == TokenKind::normal && text.starts_with('<') && text.ends_with('>'))) {
      require_utf8(text, concat("key ", quote(kTokensKey), ": token ", token));
      kinds_[token] = TokenKind::control;
    }
  }
  end_tokens_.assign(ends.begin(), ends.end());
}

}  // namespace isobit
