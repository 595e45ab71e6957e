#pragma once

#include <cstdint>
#include <memory>
#include <string>
#include <string_view>
#include <vector>

namespace isobit {

// A step of a reply. Its text is valid UTF-8, and never empty.
struct ReplyDelta {
  enum class Kind : uint8_t {
    content,
    reasoning,
    call,       // a call starts, and `text` is the tool's name
    arguments,  // a piece of the JSON object of the call that started last
  };

  Kind kind;
  std::string text;
  int call = 0;  // for `call` and `arguments`: which of the reply's calls, from 0
};

struct ToolCall {
  std::string name;
  std::string arguments;  // a valid JSON object

  bool operator==(const ToolCall&) const = default;
};

struct ParsedReply {
  std::string reasoning;
  std::string content;
  std::vector<ToolCall> calls;

  bool operator==(const ParsedReply&) const = default;
};

namespace chat {
class ReplyReader;
}

// Sorts one reply's text into reasoning, content and tool calls as it comes. The result is the same
// however the text is cut. A call is sent once it is whole; one that is malformed or cut off comes
// out as content. The tokenizer shows every marker that matters here, so the text is enough.
class ReplyParser {
 public:
  // All the text is content, as for a raw prompt.
  ReplyParser();
  explicit ReplyParser(std::unique_ptr<chat::ReplyReader> reader);
  ReplyParser(ReplyParser&& other) noexcept;
  ReplyParser& operator=(ReplyParser&& other) noexcept;
  ~ReplyParser();

  // Takes the next chunk of valid UTF-8, as TextCallbacks::on_text gives it.
  std::vector<ReplyDelta> push(std::string_view text);
  // Once the reply has ended, for any reason: what was held back.
  std::vector<ReplyDelta> finish();

  // The deltas so far, joined.
  const ParsedReply& reply() const { return reply_; }

 private:
  std::vector<ReplyDelta> read(bool ended);

  std::unique_ptr<chat::ReplyReader> reader_;
  std::string unread_;
  size_t next_try_ = 0;  // the size of `unread_` at which to read it again
  ParsedReply reply_;
};

}  // namespace isobit
