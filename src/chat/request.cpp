#include "chat/request.h"

#include <algorithm>
#include <array>

#include "chat/field.h"

namespace isobit::chat {
namespace {

using jinja::Dict;
using jinja::Items;
using jinja::Value;

// Templates spell control tokens with roles, so a role is trusted, and must be one of these.
constexpr std::array<std::string_view, 5> kRoles = {"system", "developer", "user", "assistant",
                                                    "tool"};
// A template that does not name one of these would drop its messages without a word.
constexpr std::array<std::string_view, 3> kRareRoles = {"ipython", "observation", "tool_results"};
constexpr std::array<std::string_view, 5> kReservedVariables = {
    "messages", "tools", "add_generation_prompt", "bos_token", "eos_token"};
// Templates have these for other things than a message or a call.
constexpr std::array<std::string_view, 5> kCommonWords = {"text", "value", "input", "parameters",
                                                          "response"};

template <class Names>
bool among(const Names& names, std::string_view name) {
  return std::find(names.begin(), names.end(), name) != names.end();
}

Value read_role(const Field& field, const jinja::Template& reader) {
  const std::string& role = field.string();
  if (!among(kRoles, role) && !(among(kRareRoles, role) && reader.has_literal(role))) {
    fail(field.path(), " is ", quote(role), "; it must be one of ", join(kRoles));
  }
  return Value::literal(role == "developer" && !reader.has_literal(role) ? "system" : role);
}

Value read_content(const Field& content) {
  if (content.json().is_string()) return content.value();
  content.require(content.json().is_array(), "a string, null or an array of text parts");
  jinja::Text text;
  for (const Field& part : content) {
    part.expect_keys({"type", "text"});
    if (part["type"].string() != "text") {
      fail(part.path(), " has the type ", quote(part["type"].string()), "; only text is supported");
    }
    text.append(part["text"].string(), false);
  }
  return text;
}

// OpenAI's clients send a string of JSON, and templates expect an object.
Value read_arguments(const Field& arguments) {
  if (!arguments.json().is_string()) return arguments.given() ? arguments.dict() : Dict();
  if (arguments.string().empty()) return Dict();
  const Json parsed = parse_json(arguments.string(), arguments.path());
  return Field(parsed, arguments.path()).dict();
}

// An object that lacks `missing` would be taken as empty, and a key that nothing reads may be meant
// for it.
void refuse_stand_in(const Field& object, std::string_view missing,
                     std::initializer_list<std::string_view> known, const jinja::Template& reader) {
  for (const auto& [key, value] : object.json().get_ref<const Json::object_t&>()) {
    const bool says_nothing =
        value.is_string() ? value == "" : !value.is_structured() || value.empty();
    const bool is_read = reader.may_read(key) && !among(kCommonWords, key);
    if (says_nothing || among(known, key) || is_read) continue;
    fail(object.path(), " has no ", quote(missing), ", and its key ", quote(key), " is not read");
  }
}

Value read_tool_call(const Field& call, const jinja::Template& reader) {
  call.expect_keys({"id", "type", "function"});
  const Field function = call["function"];
  function.expect_keys({"name", "arguments"});
  function["name"].string();
  if (!function["arguments"].given()) refuse_stand_in(function, "arguments", {"name"}, reader);
  Dict inner = function.dict();
  set(inner, "arguments", read_arguments(function["arguments"]));
  Dict outer = call.dict();
  set(outer, "function", std::move(inner));
  return outer;
}

Value read_message(const Field& message, const jinja::Template& reader, NoContent no_content) {
  message.expect_keys(
      {"role", "content", "name", "tool_calls", "tool_call_id", "reasoning_content"});
  const Value role = read_role(message["role"], reader);
  Items calls;
  if (message["tool_calls"].given()) {
    for (const Field& call : message["tool_calls"]) calls.push_back(read_tool_call(call, reader));
  }
  if (!message["content"].given() && calls.empty()) {
    refuse_stand_in(message, "content",
                    {"role", "name", "id", "type", "tool_name", "tool_call_id", "reasoning_content",
                     "reasoning", "reasoning_details", "thinking", "refusal", "cache_control"},
                    reader);
  }
  // Clients send null or [] for what is not there, while templates ask whether the key is.
  Dict fields;
  for (const Dict::Entry& entry : message.dict()) {
    const std::string_view key = entry.key.bytes();
    const bool absent = key == "tool_calls" ? calls.empty() : entry.value.is(jinja::Kind::none);
    if (!absent || key == "content") fields.set(entry.key, entry.value);
  }
  set(fields, "role", role);
  if (!calls.empty()) set(fields, "tool_calls", std::move(calls));
  const Field content = message["content"];
  if (content.given()) {
    set(fields, "content", read_content(content));
  } else if (no_content == NoContent::empty_string) {
    set(fields, "content", jinja::Text());
  }
  return fields;
}

Value read_tools(const Field& tools) {
  if (!tools.given()) return {};
  for (const Field& tool : tools) {
    check_tool_keys(tool);
    (tool["function"].given() ? tool["function"] : tool)["name"].string();
  }
  return tools.json().empty() ? Value() : tools.value();
}

}  // namespace

void set(Dict& dict, std::string_view key, Value value) {
  dict.set(Value::literal(key), std::move(value));
}

void check_tool_keys(const Field& tool) {
  tool.expect_keys({"type", "function"});
  const Field function = tool["function"];
  if (!function.given()) return;
  function.expect_keys({"name", "description", "parameters", "strict"});
  // Where other APIs have them.
  for (const char* key : {"parameters", "strict"}) {
    if (!tool[key].given() || tool[key].json() == false || function[key].given()) continue;
    fail(tool[key].path(), " is not read; it belongs in ", function.path());
  }
  for (const char* key : {"input_schema", "inputSchema", "schema", "params", "arguments"}) {
    if (!function[key].given() || function["parameters"].given()) continue;
    fail(function[key].path(), " is not read; a tool's schema belongs in 'parameters'");
  }
}

bool has_tools(const Json& request) {
  const Field tools = Field(request, "")["tools"];
  return !tools.json().empty();
}

bool lacks_content(const Json& request) {
  for (const Field& message : Field(request, "")["messages"]) {
    if (!message["content"].given()) return true;
  }
  return false;
}

Dict request_variables(const Json& request, const jinja::Template& reader, NoContent no_content,
                       bool with_tools) {
  const Field root(request, "");
  root.expect_keys({"messages", "add_generation_prompt", "chat_template_kwargs"});
  Dict variables;
  set(variables, "documents", {});
  if (const Field extras = root["chat_template_kwargs"]; extras.given()) {
    for (const Dict::Entry& entry : extras.dict()) {
      if (among(kReservedVariables, entry.key.bytes())) {
        fail(extras.path(), " cannot set ", quote(entry.key.bytes()));
      }
      variables.set(entry.key, entry.value);
    }
  }

  Items messages;
  for (const Field& message : root["messages"]) {
    messages.push_back(read_message(message, reader, no_content));
  }
  if (messages.empty()) fail("messages is empty");
  set(variables, "messages", std::move(messages));
  set(variables, "tools", with_tools ? read_tools(root["tools"]) : Value());
  set(variables, "add_generation_prompt", root["add_generation_prompt"].flag(true));
  return variables;
}

}  // namespace isobit::chat
