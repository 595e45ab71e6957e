#pragma once

// gpt-oss. A reply is a series of messages, each with a header that names its channel and, for a
// call, its recipient.

#include "chat/reply_reader.h"

namespace isobit::chat {

inline constexpr std::string_view kFinalHeader = "<|channel|>final<|message|>";
// The model often says in the header that JSON will follow.
inline constexpr std::string_view kFinalHeaderGrammar =
    R"("<|channel|>final" " <|constrain|>json"? "<|message|>")";

std::unique_ptr<ReplyReader> harmony_reader(std::shared_ptr<const ReplyRules> rules);

}  // namespace isobit::chat
