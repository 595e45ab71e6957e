#pragma once

#include "chat/dialect.h"
#include "chat/history.h"
#include "text/tokenizer.h"

namespace isobit::chat {

// Adds the start of the assistant's turn to a template's prompt, and knows where that leaves it.
class Opening {
 public:
  Opening(const Dialect& dialect, std::vector<TextSpan>& prompt);

  Stage stage() const { return stage_; }
  // Whether the prompt ends in reasoning that was given.
  bool continues_reasoning() const { return stage_ == Stage::reasoning && has_reasoning_; }

  // For templates that cannot turn thinking off themselves.
  void skip_reasoning();
  // Reasoning is left out if the model has none, or the prompt has already closed it.
  void write(const Prefill& prefill);

 private:
  void write_reasoning(std::string_view text);
  void close_reasoning();
  void write_content(std::string_view text);
  void add(std::string_view text, bool trusted);

  const Dialect& dialect_;
  const ThinkingFormat* format_;
  std::vector<TextSpan>& prompt_;
  Stage stage_ = Stage::answer;
  bool has_reasoning_ = false;
};

}  // namespace isobit::chat
