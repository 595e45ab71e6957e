#include "chat/chat_planner.h"

#include "chat/field.h"
#include "chat/harmony.h"
#include "chat/history.h"
#include "chat/opening.h"
#include "chat/reply_grammar.h"
#include "chat/request.h"

namespace isobit {
namespace chat {
namespace {

constexpr size_t kMaxTools = 512;

// Nothing if it is left to the template.
std::optional<bool> wants_thinking(const Field& request) {
  const Field extras = request["chat_template_kwargs"];
  if (extras.given() && extras["enable_thinking"].given()) {
    return extras["enable_thinking"].flag(true);
  }
  const Field effort = request["reasoning_effort"];
  return effort.given() ? std::optional(effort.string() != "none") : std::nullopt;
}

// As one of the three levels that templates know.
std::string_view read_effort(const Field& effort) {
  const std::string& name = effort.string();
  if (name == "none" || name == "minimal" || name == "low") return "low";
  if (name == "medium") return "medium";
  if (name == "high" || name == "xhigh" || name == "max") return "high";
  fail(effort.path(), " is ", quote(name),
       "; it must be one of none, minimal, low, medium, high, xhigh, max");
}

Tools read_tools(const Field& field) {
  Tools tools;
  if (!field.given()) return tools;
  if (field.json().size() > kMaxTools) fail("tools has more than ", kMaxTools, " items");
  for (const Field& tool : field) {
    check_tool_keys(tool);
    if (tool["type"].given() && tool["type"].string() != "function") {
      fail(tool.path(), " has the type ", quote(tool["type"].string()),
           "; only function is supported");
    }
    const Field function = tool["function"];
    const std::string& name = function["name"].string();
    if (name.empty() || name.find_first_of(kNameEnds) != name.npos) {
      fail(function["name"].path(), " is ", quote(name),
           "; it must not be empty, nor hold spaces, brackets, quotes or backslashes");
    }
    if (find_tool(tools, name) != nullptr) fail("tools has two named ", quote(name));
    const Field parameters = function["parameters"];
    parameters.require(!parameters.given() || parameters.json().is_object(), "an object");
    tools.emplace_back(name, parameters.json(), function["strict"].flag(false));
  }
  return tools;
}

// Leaves in `rules` the tools that may be called.
ToolChoice read_tool_choice(const Field& request, ReplyRules& rules) {
  rules.tools = read_tools(request["tools"]);
  rules.several_calls = request["parallel_tool_calls"].flag(true);
  const Field choice = request["tool_choice"];
  if (choice.json().is_object()) {
    choice.expect_keys({"type", "function"});
    if (choice["type"].given() && choice["type"].string() != "function") {
      fail("tool_choice has the type ", quote(choice["type"].string()),
           "; only function is supported");
    }
    const std::string& name = choice["function"]["name"].string();
    std::erase_if(rules.tools, [&](const Tool& tool) { return tool.name() != name; });
    if (rules.tools.empty()) fail("tool_choice names ", quote(name), ", which is not in tools");
    rules.several_calls = false;
    return ToolChoice::required;
  }
  const std::string word = choice.given() ? choice.string() : "auto";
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

const Json* read_schema(const Field& format) {
  static const Json kAnyObject = {{"type", "object"}};
  if (!format.given()) return nullptr;
  format.expect_keys({"type", "schema", "json_schema"});
  const std::string& type = format["type"].string();
  if (type == "text") return nullptr;
  if (type != "json_object" && type != "json_schema") {
    fail("response_format.type is ", quote(type), "; it must be text, json_object or json_schema");
  }
  // llama-server takes a schema beside the type.
  if (format["schema"].given()) return &format["schema"].json();
  if (type == "json_object") return &kAnyObject;
  const Field schema = format["json_schema"]["schema"];
  schema.require(schema.given(), "a JSON Schema");
  return &schema.json();
}

AnswerForm read_answer_form(const Field& request, ToolChoice choice) {
  AnswerForm form{read_schema(request["response_format"])};
  if (request["grammar"].given()) form.grammar = request["grammar"].string();
  if (form.grammar.empty()) return form;
  if (form.schema != nullptr) fail("grammar and response_format cannot both be given");
  if (choice == ToolChoice::required) fail("grammar cannot be given with a forced tool_choice");
  return form;
}

void set_default(jinja::Dict& variables, std::string_view key, const jinja::Value& value) {
  const jinja::Value* given = variables.find(jinja::Value::literal(key));
  if (given == nullptr || given->is(jinja::Kind::none)) set(variables, key, value);
}

// Renders all but the prefill, which it returns.
Prefill render(const ChatTemplate& source, const Dialect& dialect, const Field& request,
               bool with_tools, std::optional<Date> date, std::vector<TextSpan>& prompt) {
  const std::optional<bool> thinks = wants_thinking(request);
  Prefill prefill;
  const auto adapt = [&](jinja::Dict& variables) {
    if (!request["add_generation_prompt"].given()) prefill = take_prefill(variables);
    if (thinks) set_default(variables, "enable_thinking", *thinks);
    if (const Field effort = request["reasoning_effort"]; effort.given()) {
      set_default(variables, "reasoning_effort", jinja::Value::literal(read_effort(effort)));
    }
    if (dialect.calls != nullptr && dialect.calls->adapt != nullptr)
      dialect.calls->adapt(variables);
    if (dialect.thinking == &kMistralThinking) {
      write_reasoning_as_content(variables, kMistralThinking.open, kMistralThinking.close);
    }
  };
  try {
    prompt = source.render(request.json(), date, adapt, with_tools);
  } catch (const jinja::OverLimit&) {
    throw;
  } catch (const Error&) {
    // Some templates take for granted that there are tools, and that each has more than a name.
    const auto complete_and_adapt = [&](jinja::Dict& variables) {
      complete_tools(variables);
      adapt(variables);
    };
    prompt = source.render(request.json(), date, complete_and_adapt, with_tools);
  }
  return prefill;
}

bool shows_tools(const ChatTemplate& source, const Dialect& dialect) {
  const Json request = parse_json(R"({"messages": [{"role": "user", "content": "Hello"}],
      "tools": [{"type": "function", "function": {"name": "probed_tool"}}]})",
                                  "the probe");
  try {
    std::vector<TextSpan> prompt;
    render(source, dialect, Field(request, ""), true, {}, prompt);
    return prompt_text(prompt).find("probed_tool") != std::string::npos;
  } catch (const Error&) {
    return false;
  }
}

}  // namespace
}  // namespace chat

ChatPlanner::ChatPlanner(ChatTemplate chat_template, const Tokenizer& tokenizer)
    : template_(std::move(chat_template)),
      tokenizer_(&tokenizer),
      dialect_(std::make_shared<const chat::Dialect>(template_)),
      shows_tools_(chat::shows_tools(template_, *dialect_)) {}

ChatAbilities ChatPlanner::abilities() const {
  return {.tools = shows_tools_ && dialect_->calls != nullptr,
          .thinking = dialect_->thinking != nullptr};
}

ChatPlan ChatPlanner::plan(const Json& request, std::optional<Date> date,
                           size_t most_tokens) const {
  using namespace chat;
  const Field root(request, "");
  root.expect_keys({"tools", "tool_choice", "parallel_tool_calls", "response_format", "grammar",
                    "reasoning_effort"});
  const auto rules = std::make_shared<ReplyRules>();
  const ToolChoice choice = read_tool_choice(root, *rules);
  const AnswerForm form = read_answer_form(root, choice);
  const bool may_call = choice == ToolChoice::automatic || choice == ToolChoice::required;
  if (may_call && !abilities().tools) {
    fail("the model does not support tools: its chat template ",
         shows_tools_ ? "has a syntax for calls that isobit does not know" : "ignores them");
  }

  ChatPlan plan;
  const Prefill prefill = render(template_, *dialect_, root, may_call, date, plan.prompt);
  Opening opening(*dialect_, plan.prompt);
  if (root["add_generation_prompt"].flag(true) && !wants_thinking(root).value_or(true)) {
    opening.skip_reasoning();
  }
  opening.write(prefill);
  rules->continues_reasoning = opening.continues_reasoning();
  rules->stage = opening.stage();
  if (rules->stage == Stage::mid_answer && form.schema != nullptr) {
    fail("response_format cannot be given with a prefill, as the schema is for the whole answer");
  }
  plan.tokens = prompt_tokens(plan.prompt, *tokenizer_, most_tokens);
  plan.starts_text = rules->stage != Stage::mid_answer && !rules->continues_reasoning;

  rules->thinking = dialect_->thinking;
  rules->calls = may_call ? dialect_->calls : nullptr;
  if (may_call && rules->calls->between.empty()) rules->several_calls = false;
  rules->verbatim = form.schema != nullptr || (!form.grammar.empty() && !may_call);
  plan.constraint = reply_constraint(*dialect_, *rules, choice, form);
  const auto new_reader = dialect_->has_channels() ? harmony_reader : marker_reader;
  plan.new_parser = [rules, new_reader] { return ReplyParser(new_reader(rules)); };
  return plan;
}

}  // namespace isobit
