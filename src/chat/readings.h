#pragma once

#include <string_view>
#include <vector>

#include "chat/chat_template.h"
#include "chat/reply.h"

namespace isobit {

// What is known of a reply whose request is not.
struct UnreadReply {
  std::string_view prompt;  // with control tokens spelled out
  std::string_view text;
  bool starts_text;
  bool had_grammar;
  std::vector<ToolCall> calls;  // those that it is said to hold, which stand in for the tools
};

// The ways in which a request with this template can have sorted the text into its parts.
std::vector<ParsedReply> possible_readings(const ChatTemplate& source, const UnreadReply& reply);

}  // namespace isobit
