#pragma once

#include <functional>
#include <memory>
#include <optional>
#include <vector>

#include "chat/chat_template.h"
#include "chat/reply.h"
#include "grammar/constraint.h"

namespace isobit {

namespace chat {
class PromptWriter;
}

struct ChatAbilities {
  bool tools = false;
  bool thinking = false;
};

// All that is needed to generate the replies to a chat request, and to read them.
struct ChatPlan {
  std::vector<TextSpan> prompt;
  std::vector<Token> tokens;
  Constraint constraint;
  // For TextRequest: false if the reply goes on from a prefill, which it does not repeat.
  bool starts_text = true;
  // What was left out to fit the prompt.
  size_t dropped_turns = 0;
  size_t dropped_messages = 0;
  // Makes a parser for one reply. It may outlive the plan and the planner.
  std::function<ReplyParser()> new_parser;
};

// Knows how a model's template writes reasoning and tool calls. It must not outlive the tokenizer.
// Safe to share between threads.
class ChatPlanner {
 public:
  ChatPlanner(ChatTemplate chat_template, const Tokenizer& tokenizer);

  ChatAbilities abilities() const;

  // Reads these fields of an OpenAI-style request, where null means absent, and ignores the rest:
  //   messages              an assistant's may have `reasoning_content`, and `tool_calls` whose
  //                         `arguments` are a string or an object. A last one of the assistant's
  //                         without calls is a prefill, unless `add_generation_prompt` is given
  //   tools, tool_choice, parallel_tool_calls
  //   response_format       of the type text, json_object or json_schema
  //   grammar               GBNF
  //   reasoning_effort      "none" turns thinking off, and any other turns it on
  //   chat_template_kwargs  `enable_thinking` here wins over reasoning_effort
  // Throws, naming the field, if the request is malformed or asks for what the model cannot do.
  // `most_tokens` is as for Tokenizer::encode. Without it, the prompt is not tokenized.
  ChatPlan plan(const Json& request, std::optional<Date> date = {},
                std::optional<size_t> most_tokens = SIZE_MAX) const;
  // The same, with the fewest oldest turns dropped that bring the prompt to `fit_tokens`. System
  // messages and the last turn stay, so the prompt may still be longer.
  ChatPlan plan_to_fit(Json request, std::optional<Date> date, size_t most_tokens,
                       size_t fit_tokens) const;

 private:
  std::shared_ptr<const chat::PromptWriter> writer_;
  const Tokenizer* tokenizer_;
};

}  // namespace isobit
