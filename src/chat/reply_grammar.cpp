#include "chat/reply_grammar.h"

#include "base/fail.h"
#include "chat/gbnf.h"
#include "chat/harmony.h"
#include "grammar/json_schema.h"

namespace isobit::chat {
namespace {

// In bytes of GBNF, well within what compiles.
constexpr size_t kRoomForOptionalCalls = size_t{512} << 10;

// Whether a tool's grammar can be made and fits in `room`, which it then takes. A refused schema
// leaves rules half made, so it is tried apart.
bool fits(const CallFormat& format, const Tool& tool, size_t& room) {
  try {
    GrammarBuilder trial;
    const std::string call = format.call_grammar(trial, tool, tool.strict());
    const size_t size = trial.finish(call).size();
    if (size > room) return false;
    room -= size;
    return true;
  } catch (const Error&) {
    return false;
  }
}

std::string add_calls(GrammarBuilder& builder, const ReplyRules& rules, bool required) {
  const CallFormat& format = *rules.calls;
  size_t room = kRoomForOptionalCalls;
  std::vector<std::string> options;
  for (const Tool& tool : rules.tools) {
    if (required) {
      with_context(concat("the parameters of the tool ", quote(tool.name())),
                   [&] { options.push_back(format.call_grammar(builder, tool, true)); });
    } else {
      // Agents offer dozens of other people's tools, and an odd one must not fail every request.
      const Tool usable = fits(format, tool, room) ? tool : tool.unchecked();
      options.push_back(format.call_grammar(builder, usable, usable.strict()));
    }
  }
  const std::string call = builder.add("call", any_of(options));
  const std::string more = rules.several_calls ? concat("(", format.between, " ", call, ")*") : "";
  return builder.add("calls", concat(format.before, " ", call, " ", more, " ", format.after));
}

// Empty if the answer is free.
std::string answer_grammar(const Dialect& dialect, const ReplyRules& rules, ToolChoice choice,
                           const AnswerForm& form) {
  const bool is_in_message = dialect.has_channels() && rules.stage == Stage::mid_answer;
  const std::string_view header =
      dialect.has_channels() && !is_in_message ? kFinalHeaderGrammar : "";
  if (!form.grammar.empty()) {
    return header.empty() ? form.grammar : with_prefix(header, form.grammar);
  }
  GrammarBuilder builder;
  if (choice == ToolChoice::required) {
    const std::string next_message = is_in_message ? gbnf_literal(dialect.thinking->close) : "";
    return builder.finish(concat(next_message, " ", add_calls(builder, rules, true)));
  }
  std::vector<std::string> options;
  if (choice == ToolChoice::automatic) options.push_back(add_calls(builder, rules, false));
  if (form.schema != nullptr) {
    options.push_back(with_context("response_format", [&] {
      return concat(header, " ", add_json_schema(builder, *form.schema));
    }));
  } else if (choice == ToolChoice::none && dialect.calls != nullptr) {
    options.push_back(add_text_without(builder, dialect.calls->opener));
  }
  return options.empty() ? "" : builder.finish(any_of(options));
}

}  // namespace

Constraint reply_constraint(const Dialect& dialect, const ReplyRules& rules, ToolChoice choice,
                            const AnswerForm& form) {
  Constraint constraint{answer_grammar(dialect, rules, choice, form)};
  if (constraint.grammar.empty()) return constraint;
  if (rules.stage == Stage::undecided) constraint.opener = rules.thinking->open;
  if (rules.stage == Stage::undecided || rules.stage == Stage::reasoning) {
    constraint.after = rules.thinking->close;
  }
  if (choice == ToolChoice::automatic && form.schema == nullptr && form.grammar.empty()) {
    constraint.triggers.emplace_back(rules.calls->opener);
  }
  return constraint;
}

}  // namespace isobit::chat
