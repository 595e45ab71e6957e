#include "chat/reply_grammar.h"

#include "base/fail.h"
#include "chat/gbnf.h"
#include "chat/harmony.h"
#include "grammar/json_schema.h"

namespace isobit::chat {
namespace {

std::string add_call(GrammarBuilder& builder, const CallFormat& format, const Tool& tool,
                     bool required) {
  if (required) {
    return with_context(concat("the parameters of the tool ", quote(tool.name())),
                        [&] { return format.call_grammar(builder, tool, true); });
  }
  // Agents offer dozens of other people's tools, and one odd schema must not fail every request.
  // A refused one leaves rules half made, so it is tried apart first.
  try {
    GrammarBuilder trial;
    format.call_grammar(trial, tool, tool.strict());
  } catch (const Error&) {
    return format.call_grammar(builder, tool.unchecked(), false);
  }
  return format.call_grammar(builder, tool, tool.strict());
}

std::string add_calls(GrammarBuilder& builder, const ReplyRules& rules, bool required) {
  const CallFormat& format = *rules.calls;
  std::vector<std::string> options;
  for (const Tool& tool : rules.tools) options.push_back(add_call(builder, format, tool, required));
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
