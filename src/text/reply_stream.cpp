#include "text/reply_stream.h"

namespace isobit {

ReplyStream::ReplyStream(const Tokenizer& tokenizer, std::vector<std::string> stops,
                         bool starts_text)
    : tokenizer_(&tokenizer),
      drops_space_(starts_text && tokenizer.adds_space_prefix()),
      stops_(std::move(stops)) {}

std::string ReplyStream::push(Token token) {
  std::string_view bytes = tokenizer_->piece(token);
  if (drops_space_ && !bytes.empty()) {
    drops_space_ = false;
    if (bytes.front() == ' ') bytes.remove_prefix(1);
  }
  return stops_.push(characters_.push(bytes));
}

std::string ReplyStream::finish() {
  const std::string last = stops_.push(characters_.finish());
  return last + stops_.finish();
}

}  // namespace isobit
