#pragma once

#include <optional>

#include "isobit/token.h"

namespace isobit {

namespace gguf {
class Metadata;
}
class Vocabulary;

// The tokens with which a code model is asked to fill in the middle of a file.
struct InfillTokens {
  std::optional<Token> prefix;
  std::optional<Token> suffix;
  std::optional<Token> middle;
  std::optional<Token> repository;
  std::optional<Token> file_separator;

  bool usable() const { return prefix && suffix && middle; }
};

// By the file's keys, or else by their spellings.
InfillTokens find_infill_tokens(const gguf::Metadata& metadata, const Vocabulary& vocabulary);

}  // namespace isobit
