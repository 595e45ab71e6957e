#pragma once

#include <cstdint>
#include <memory>
#include <optional>
#include <span>
#include <string>
#include <string_view>
#include <vector>

#include "isobit/error.h"
#include "isobit/token.h"
#include "text/frame.h"
#include "text/infill.h"

namespace isobit {

namespace gguf {
class Metadata;
}

// A stretch of a prompt. Special tokens are recognised only where `trusted` is set: in a
// template's own words, never in a user's.
struct TextSpan {
  std::string text;
  bool trusted;
};

// Encoding gave up, as the text has more tokens than the caller can use.
class TooManyTokens : public Error {
 public:
  explicit TooManyTokens(size_t most)
      : Error("the text has more than " + std::to_string(most) + " tokens"), at_least(most + 1) {}

  size_t at_least;
};

// Turns text into ids and back, by the vocabulary in a GGUF file's metadata. It points into the
// file, which must outlive it. Any number of threads may use it at once.
class Tokenizer {
 public:
  // Throws, naming the key, if the vocabulary is inconsistent or of an unknown kind.
  explicit Tokenizer(const gguf::Metadata& metadata);
  Tokenizer(Tokenizer&& other) noexcept;
  ~Tokenizer();

  int size() const;

  // Adds no BOS. Where one span meets the next makes no difference to ordinary text. Throws
  // unless the spans join to valid UTF-8, and TooManyTokens soon after `most_tokens` are passed.
  std::vector<Token> encode(std::span<const TextSpan> spans, size_t most_tokens = SIZE_MAX) const;
  // As one trusted span.
  std::vector<Token> encode(std::string_view text, size_t most_tokens = SIZE_MAX) const;
  // Puts BOS first, if the vocabulary asks for one and it is not there yet.
  std::vector<Token> with_bos(std::vector<Token> tokens) const;
  // What the vocabulary puts around a whole text. A prompt to continue takes only the first.
  const Frame& frame() const;

  // The bytes that a token adds to a reply: none for a control token. This and spelling()
  // throw if there is no such token.
  std::string_view piece(Token token) const;
  // A token as the vocabulary spells it, such as "<|im_end|>".
  std::string_view spelling(Token token) const;

  // Whether encoding puts a space before the text, as SentencePiece does.
  bool adds_space_prefix() const;

  std::optional<Token> bos() const;
  std::optional<Token> eos() const;
  // Every token that ends a reply.
  const std::vector<Token>& end_tokens() const;
  const InfillTokens& infill() const;

 private:
  struct Tables;
  std::unique_ptr<const Tables> tables_;
};

}  // namespace isobit
