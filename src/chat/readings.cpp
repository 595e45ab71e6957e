#include "chat/readings.h"

#include <map>

#include "chat/harmony.h"
#include "chat/opening.h"
#include "chat/reply_reader.h"
#include "io/json.h"

namespace isobit {
namespace chat {
namespace {

// No request has more, and looking one up takes linear time.
constexpr size_t kMostTools = 512;
constexpr size_t kMostMembers = 1000;

// Where values are written bare, the schema tells how to read them.
void admit(const Json& value, Json& schema) {
  const bool is_new = schema.is_null();
  if (!is_new && schema.value("type", "") != value.type_name()) {
    schema = Json::object();
  } else if (value.is_string() && json_type(value.get_ref<const std::string&>()) == "string") {
    schema = {{"type", "string"}};
  } else if (is_new) {
    schema = {{"type", value.type_name()}};
    if (value.is_string()) schema["minLength"] = 0;  // so that it may have been in quotes
  }
}

// A strict tool takes no others, as a call that breaks its schema comes out as content.
Tools tools_that_take(const std::vector<ToolCall>& calls, bool strict) {
  std::map<std::string, Json> members;
  std::map<std::string, Json> values;
  for (const ToolCall& call : calls) {
    if (members.size() == kMostTools && !members.contains(call.name)) continue;
    Json& known = members.try_emplace(call.name, Json::object()).first->second;
    if (json_type(call.arguments) != "object") continue;
    const auto arguments = parse_json(call.arguments, "a call's arguments");
    values[call.name].push_back(arguments);
    for (const auto& item : arguments.items()) {
      if (known.size() < kMostMembers) admit(item.value(), known[item.key()]);
    }
  }
  Tools tools;
  for (const auto& [name, known] : members) {
    Json schema = {{"properties", known}};
    if (strict && values.contains(name)) schema["enum"] = std::move(values[name]);
    tools.emplace_back(name, schema, strict);
  }
  return tools;
}

std::vector<Stage> possible_stages(const Dialect& dialect, const UnreadReply& reply) {
  if (reply.starts_text) {
    std::vector<TextSpan> prompt = {{std::string(reply.prompt), true}};
    const Stage stage = Opening(dialect, prompt).stage();
    return stage == Stage::undecided ? std::vector{stage, Stage::answer} : std::vector{stage};
  }
  const ThinkingFormat* format = dialect.thinking;
  const size_t opened = format == nullptr ? reply.prompt.npos : reply.prompt.rfind(format->open);
  if (opened == reply.prompt.npos) return {Stage::mid_answer};
  if (reply.prompt.find(format->close, opened) != reply.prompt.npos) return {Stage::mid_answer};
  return {Stage::mid_answer, Stage::reasoning};
}

ParsedReply read_with(const Dialect& dialect, const ReplyRules& rules, std::string_view text) {
  const auto shared = std::make_shared<const ReplyRules>(rules);
  ReplyParser parser(dialect.has_channels() ? harmony_reader(shared) : marker_reader(shared));
  parser.push(text);
  parser.finish();
  return parser.reply();
}

}  // namespace
}  // namespace chat

std::vector<ParsedReply> possible_readings(const ChatTemplate& source, const UnreadReply& reply) {
  using namespace chat;
  const Dialect dialect(source);
  ReplyRules rules;
  rules.thinking = dialect.thinking;
  const Tools any_arguments = tools_that_take(reply.calls, false);
  const Tools only_those = tools_that_take(reply.calls, true);
  std::vector<ParsedReply> readings;
  for (const Stage stage : possible_stages(dialect, reply)) {
    rules.stage = stage;
    rules.continues_reasoning = stage == Stage::reasoning && !reply.starts_text;
    for (const bool verbatim : {false, true}) {
      if (verbatim && !reply.had_grammar) continue;
      rules.verbatim = verbatim;
      for (const int most_calls : {2, 1, 0}) {
        rules.calls = most_calls > 0 ? dialect.calls : nullptr;
        rules.several_calls = most_calls > 1;
        for (const Tools* tools : {&any_arguments, &only_those}) {
          rules.tools = *tools;
          readings.push_back(read_with(dialect, rules, reply.text));
        }
      }
    }
  }
  return readings;
}

}  // namespace isobit
