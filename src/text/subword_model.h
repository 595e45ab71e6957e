#pragma once

#include <memory>
#include <string>
#include <string_view>

#include "text/frame.h"
#include "text/token_list.h"
#include "text/vocabulary.h"

namespace isobit {

// What differs between kinds of tokenizer. All text is valid UTF-8.
class SubwordModel {
 public:
  virtual ~SubwordModel() = default;

  // The space that goes before a stretch of text between special tokens, or nothing.
  virtual std::string_view prefix(std::string_view text, bool starts_prompt) const = 0;
  virtual std::string normalize(std::string_view text) const = 0;
  // Appends the tokens of normalized text. None needs trust, but for the unknown token.
  virtual void encode(std::string_view text, TokenList& tokens) const = 0;
  // The bytes that a token stands for.
  virtual std::string decode(Token token) const = 0;
  // For files without tokenizer.ggml.add_bos_token.
  virtual bool adds_bos_by_default() const = 0;
  // For a kind whose texts always lie between the same two tokens, whatever the file's flags say.
  virtual std::optional<Frame> fixed_frame() const { return std::nullopt; }
};

// These keep a reference to `vocabulary`.
std::unique_ptr<SubwordModel> load_byte_level_bpe(const gguf::Metadata& metadata,
                                                  const Vocabulary& vocabulary);
std::unique_ptr<SubwordModel> load_sentencepiece(const gguf::Metadata& metadata,
                                                 const Vocabulary& vocabulary);
// As SentencePiece, but merged by a ranked list of pairs.
std::unique_ptr<SubwordModel> load_character_bpe(const gguf::Metadata& metadata,
                                                 const Vocabulary& vocabulary);
std::unique_ptr<SubwordModel> load_wordpiece(const gguf::Metadata& metadata,
                                             const Vocabulary& vocabulary);

}  // namespace isobit
