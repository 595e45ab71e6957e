#pragma once

#include <optional>
#include <random>

#include "base/fail.h"
#include "gguf/file.h"
#include "gguf/writer.h"
#include "grammar/compiler.h"
#include "grammar/grammar_mask.h"

namespace isobit::test {

// In this SentencePiece vocabulary a byte's id is its value.
enum : Token { kEnd = 256, kControl, kThink, kThinkEnd, kFirstWord };

inline const Tokenizer& small_tokenizer() {
  static const std::vector<uint8_t> bytes = [] {
    constexpr std::string_view kDigits = "0123456789ABCDEF";
    std::vector<std::string> tokens;
    tokens.reserve(kEnd);
    for (int byte = 0; byte < kEnd; ++byte) {
      tokens.push_back(concat("<0x", kDigits[byte / 16], kDigits[byte % 16], '>'));
    }
    tokens.insert(tokens.end(),
                  {"</s>", "<|mode|>", "<think>", "</think>", "a", "ab", "aab", "abc", "▁a", "▁▁",
                   "▁<", "é", "éé", "a\"", "\":", ">a", ">x", "x<c>a", "x<c>x"});
    std::vector<int32_t> types(kEnd, 6);
    types.insert(types.end(), {3, 3, 4, 4});
    types.resize(tokens.size(), 1);
    gguf::Writer writer;
    writer.set_text("tokenizer.ggml.model", "llama");
    writer.set_texts("tokenizer.ggml.tokens", tokens);
    writer.set_i32s("tokenizer.ggml.token_type", types);
    writer.set_f32s("tokenizer.ggml.scores", std::vector<float>(tokens.size()));
    writer.set_u32("tokenizer.ggml.eos_token_id", kEnd);
    return writer.to_bytes();
  }();
  static const gguf::File file(bytes, "test");
  static const Tokenizer tokenizer(file.metadata());
  return tokenizer;
}

inline std::shared_ptr<CompiledGrammar> compile(const std::string& gbnf) {
  static GrammarCompiler compiler(small_tokenizer());
  return compiler.compile(gbnf);
}

// Follows a reply as the sampler would.
class Reply {
 public:
  explicit Reply(const Constraint& constraint, bool starts_text = false)
      : Reply(compile(constraint.grammar), constraint, starts_text) {}
  Reply(const std::shared_ptr<CompiledGrammar>& grammar, const Constraint& constraint,
        bool starts_text = false)
      : mask_(grammar, constraint, starts_text), size_(grammar->trie().tokenizer().size()) {}

  std::vector<Token> allowed() {
    const std::vector<float> logits = masked();
    std::vector<Token> tokens;
    for (Token token = 0; token < std::ssize(logits); ++token) {
      if (logits[token] == 0) tokens.push_back(token);
    }
    return tokens;
  }
  bool take(Token token) {
    if (masked()[token] != 0) return false;
    tokens_.push_back(token);
    return true;
  }
  // Byte by byte, and then the end token.
  bool takes_all(std::string_view text) {
    for (const char byte : text) {
      if (!take(static_cast<uint8_t>(byte))) return false;
    }
    return take(kEnd);
  }

 private:
  // With a few rows of padding, as models have.
  std::vector<float> masked() {
    std::vector<float> logits(size_ + 70);
    mask_.apply(tokens_, logits);
    return logits;
  }

  GrammarMask mask_;
  int size_;
  std::vector<Token> tokens_;
};

inline bool matches(const std::string& gbnf, std::string_view text) {
  return Reply({gbnf}).takes_all(text);
}

// The text of random allowed tokens, if they come to an end within `most`.
inline std::optional<std::string> random_reply(const std::string& gbnf, uint32_t seed, int most) {
  std::mt19937 random(seed);
  Reply reply({gbnf});
  std::string text;
  for (int count = 0; count < most; ++count) {
    const std::vector<Token> allowed = reply.allowed();
    if (allowed.empty()) break;
    const Token token = allowed[random() % allowed.size()];
    if (token == kEnd) return text;
    reply.take(token);
    text += small_tokenizer().piece(token);
  }
  return std::nullopt;
}

}  // namespace isobit::test
