#pragma once

#include <random>
#include <string>
#include <vector>

#include "gguf/file.h"
#include "gguf/writer.h"
#include "text/tokenizer.h"

namespace isobit::test {

using Strings = std::vector<std::string>;

// GGUF's token types.
enum TokenType : int32_t { kNormal = 1, kUnknown, kControl, kUserDefined, kUnused, kByte };

// A vocabulary being made.
struct Draft {
  Draft& add(const Strings& spellings, TokenType type = kNormal);
  Token id(const std::string& spelling) const;
  gguf::Writer keys() const;

  std::string model;
  std::string pre;
  Strings tokens;
  std::vector<int32_t> types;
  Strings merges;
};

// A token for every byte, and one for each merge.
Draft byte_level(const std::string& pre, const Strings& merges);
// "<unk>", "<s>", "</s>", the bytes, and `pieces`, of which the earlier have the higher scores.
Draft sentencepiece(const Strings& pieces);

// A tokenizer with the file that it points into.
class Loaded {
 public:
  explicit Loaded(const gguf::Writer& keys)
      : bytes_(keys.to_bytes()), file_(bytes_, "test"), tokenizer_(file_.metadata()) {}
  explicit Loaded(const Draft& draft) : Loaded(draft.keys()) {}

  const Tokenizer& operator*() const { return tokenizer_; }
  const Tokenizer* operator->() const { return &tokenizer_; }

  // The spellings of the tokens of `text`.
  Strings cut(std::string_view text) const { return spell(tokenizer_.encode(text)); }
  Strings cut_spans(const std::vector<TextSpan>& spans) const {
    return spell(tokenizer_.encode(spans));
  }

 private:
  Strings spell(const std::vector<Token>& tokens) const;

  std::vector<uint8_t> bytes_;
  gguf::File file_;
  Tokenizer tokenizer_;
};

std::string decode(const Tokenizer& tokenizer, const std::vector<Token>& tokens);

// Up to `most` of `parts`, joined.
std::string random_text(std::mt19937& random, const Strings& parts, size_t most);

}  // namespace isobit::test
