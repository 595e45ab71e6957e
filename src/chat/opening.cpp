#include "chat/opening.h"

#include "base/fail.h"
#include "chat/harmony.h"

namespace isobit::chat {
namespace {

std::string_view trimmed_end(std::string_view text) {
  return text.substr(0, text.find_last_not_of(kSpaces) + 1);
}

}  // namespace

Opening::Opening(const Dialect& dialect, std::vector<TextSpan>& prompt)
    : dialect_(dialect), format_(dialect.thinking), prompt_(prompt) {
  if (format_ == nullptr) return;
  const std::string_view tail =
      !prompt.empty() && prompt.back().trusted ? trimmed_end(prompt.back().text) : "";
  if (tail.ends_with(format_->open)) {
    stage_ = Stage::reasoning;
  } else if (dialect.has_channels() || !tail.ends_with(format_->close)) {
    stage_ = Stage::undecided;
  }
}

void Opening::skip_reasoning() {
  if (!dialect_.has_thinking_switch) write_reasoning("");
  close_reasoning();
  stage_ = Stage::answer;
}

void Opening::write(const Prefill& prefill) {
  Scanner content(prefill.content, true);
  // Clients that know the model write its markers themselves.
  if (format_ != nullptr && content.take(format_->open)) {
    content.skip_space();
    const std::string_view reasoning = content.take_before(format_->close);
    if (!content.take(format_->close)) return write_reasoning(reasoning);
    write_reasoning(trimmed_end(reasoning));
    close_reasoning();
    content.skip_space();
  } else if (!prefill.reasoning.empty()) {
    write_reasoning(prefill.reasoning);
  }
  if (!content.at_end()) write_content(content.rest());
}

void Opening::write_reasoning(std::string_view text) {
  if (stage_ == Stage::answer) return;
  if (stage_ == Stage::undecided) add(concat(format_->open, format_->padding), true);
  add(text, false);
  stage_ = Stage::reasoning;
  has_reasoning_ = !text.empty();
}

void Opening::close_reasoning() {
  if (stage_ != Stage::reasoning) return;
  add(concat(format_->padding, format_->close, format_->after), true);
  stage_ = Stage::answer;
}

void Opening::write_content(std::string_view text) {
  close_reasoning();
  if (dialect_.has_channels()) add(kFinalHeader, true);
  add(text, false);
  stage_ = Stage::mid_answer;
}

void Opening::add(std::string_view text, bool trusted) {
  if (!text.empty()) prompt_.push_back({std::string(text), trusted});
}

}  // namespace isobit::chat
