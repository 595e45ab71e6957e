#include "chat/chat_planner.h"

#include "base/fail.h"
#include "chat/harmony.h"
#include "chat/opening.h"
#include "chat/prompt_writer.h"
#include "chat/reply_grammar.h"
#include "chat/request.h"
#include "chat/truncation.h"
#include "io/json.h"

namespace isobit {
namespace chat {
namespace {

constexpr size_t kMaxTools = 512;

void require_function(const Fields& tool) {
  if (const std::string type = tool.text("type").value_or("function"); type != "function") {
    fail(tool.path(), " has the type ", quote(type), "; only function is supported");
  }
}

Tools read_tools(const Fields& request) {
  if (const Json* given = request.find("tools"); given != nullptr && given->size() > kMaxTools) {
    fail("tools has more than ", kMaxTools, " items");
  }
  Tools tools;
  for (const Fields& tool : request.objects("tools")) {
    check_tool_keys(tool);
    require_function(tool);
    const Fields function = tool.required_object("function");
    const std::string name = function.required_text("name");
    if (name.empty() || name.find_first_of(kNameEnds) != name.npos) {
      fail(function.path_of("name"), " is ", quote(name),
           "; it must not be empty, nor hold spaces, brackets, quotes or backslashes");
    }
    if (find_tool(tools, name) != nullptr) fail("tools has two named ", quote(name));
    const Fields parameters = function.object("parameters");
    tools.emplace_back(name, parameters.json(), function.flag("strict").value_or(false));
  }
  return tools;
}

// Leaves in `rules` the tools that may be called.
ToolChoice read_tool_choice(const Fields& request, ReplyRules& rules) {
  rules.tools = read_tools(request);
  rules.several_calls = request.flag("parallel_tool_calls").value_or(true);
  if (const Json* given = request.find("tool_choice"); given != nullptr && given->is_object()) {
    const Fields choice = request.object("tool_choice");
    choice.expect_keys({"type", "function"});
    require_function(choice);
    const std::string name = choice.required_object("function").required_text("name");
    std::erase_if(rules.tools, [&](const Tool& tool) { return tool.name() != name; });
    if (rules.tools.empty()) fail("tool_choice names ", quote(name), ", which is not in tools");
    rules.several_calls = false;
    return ToolChoice::required;
  }
  const std::string word = request.text("tool_choice").value_or("auto");
  if (word != "none" && word != "auto" && word != "required") {
    fail("tool_choice is ", quote(word), "; it must be none, auto, required or a function");
  }
  if (rules.tools.empty()) {
    if (word == "required") fail("tool_choice is 'required', but there are no tools");
    return ToolChoice::no_tools;
  }
  if (word == "none") return ToolChoice::none;
  return word == "auto" ? ToolChoice::automatic : ToolChoice::required;
}

const Json* read_schema(const Fields& request) {
  static const Json kAnyObject = {{"type", "object"}};
  if (request.find("response_format") == nullptr) return nullptr;
  const Fields format = request.object("response_format");
  format.expect_keys({"type", "schema", "json_schema"});
  const std::string type = format.required_text("type");
  if (type == "text") return nullptr;
  if (type != "json_object" && type != "json_schema") {
    fail("response_format.type is ", quote(type), "; it must be text, json_object or json_schema");
  }
  // llama-server takes a schema beside the type.
  if (const Json* schema = format.find("schema")) return schema;
  if (type == "json_object") return &kAnyObject;
  return &format.required_object("json_schema").require("schema", "a JSON Schema");
}

AnswerForm read_answer_form(const Fields& request, ToolChoice choice) {
  AnswerForm form{read_schema(request)};
  form.grammar = request.text("grammar").value_or("");
  if (form.grammar.empty()) return form;
  if (form.schema != nullptr) fail("grammar and response_format cannot both be given");
  if (choice == ToolChoice::required) fail("grammar cannot be given with a forced tool_choice");
  return form;
}

}  // namespace
}  // namespace chat

ChatPlanner::ChatPlanner(ChatTemplate chat_template, const Tokenizer& tokenizer)
    : writer_(std::make_shared<const chat::PromptWriter>(std::move(chat_template))),
      tokenizer_(&tokenizer) {}

ChatAbilities ChatPlanner::abilities() const {
  return {.tools = true, .thinking = writer_->model_thinks()};
}

ChatPlan ChatPlanner::plan(const Json& request, std::optional<Date> date,
                           std::optional<size_t> most_tokens) const {
  using namespace chat;
  const Fields root = Fields::for_template(request);
  root.expect_keys({"tools", "tool_choice", "parallel_tool_calls", "response_format", "grammar",
                    "reasoning_effort"});
  const auto rules = std::make_shared<ReplyRules>();
  const ToolChoice choice = read_tool_choice(root, *rules);
  const AnswerForm form = read_answer_form(root, choice);
  const bool may_call = choice == ToolChoice::automatic || choice == ToolChoice::required;

  const Dialect& dialect = writer_->dialect();
  auto [prompt, prefill] = writer_->write(root, may_call, date);
  ChatPlan plan;
  plan.prompt = std::move(prompt);
  Opening opening(dialect, plan.prompt);
  if (root.flag("add_generation_prompt").value_or(true) && !wants_thinking(root).value_or(true) &&
      writer_->model_thinks()) {
    opening.skip_reasoning();
  }
  opening.write(prefill);
  rules->continues_reasoning = opening.continues_reasoning();
  rules->stage = opening.stage();
  if (rules->stage == Stage::mid_answer && form.schema != nullptr) {
    fail("response_format cannot be given with a prefill, as the schema is for the whole answer");
  }
  if (most_tokens) plan.tokens = prompt_tokens(plan.prompt, *tokenizer_, *most_tokens);
  plan.starts_text = rules->stage != Stage::mid_answer && !rules->continues_reasoning;

  rules->thinking = dialect.thinking;
  rules->calls = may_call ? dialect.calls : nullptr;
  if (may_call && rules->calls->between.empty()) rules->several_calls = false;
  rules->verbatim = form.schema != nullptr || (!form.grammar.empty() && !may_call);
  rules->binds_calls = form.grammar.empty();
  rules->forces_call = choice == ToolChoice::required;
  plan.constraint = reply_constraint(dialect, *rules, choice, form);
  const auto new_reader = dialect.has_channels() ? harmony_reader : marker_reader;
  plan.new_parser = [rules, new_reader] { return ReplyParser(new_reader(rules)); };
  return plan;
}

ChatPlan ChatPlanner::plan_to_fit(Json request, std::optional<Date> date, size_t most_tokens,
                                  size_t fit_tokens) const {
  const auto if_it_fits = [&](const Json& tried) -> std::optional<ChatPlan> {
    try {
      ChatPlan planned = plan(tried, date, std::min(most_tokens, fit_tokens));
      if (planned.tokens.size() > fit_tokens) return std::nullopt;
      return planned;
    } catch (const TooManyTokens&) {
      return std::nullopt;
    }
  };
  if (std::optional<ChatPlan> whole = if_it_fits(request)) return std::move(*whole);
  const chat::Dropped dropped = chat::drop_oldest_turns(
      request, [&](const Json& shorter) { return if_it_fits(shorter).has_value(); });
  ChatPlan planned = plan(request, date, most_tokens);
  planned.dropped_turns = dropped.turns;
  planned.dropped_messages = dropped.messages;
  return planned;
}

}  // namespace isobit
