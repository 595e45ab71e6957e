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
  for (const Field& part : content.elements()) {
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

Value read_tool_call(const Field& call) {
  const Field function = call["function"];
  function["name"].string();
  Dict inner = function.dict();
  set(inner, "arguments", read_arguments(function["arguments"]));
  Dict outer = call.dict();
  set(outer, "function", std::move(inner));
  return outer;
}

Value read_message(const Field& message, const jinja::Template& reader, NoContent no_content) {
  const Value role = read_role(message["role"], reader);
  Items calls;
  if (message["tool_calls"].given()) {
    for (const Field& call : message["tool_calls"].elements())
      calls.push_back(read_tool_call(call));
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
  for (const Field& tool : tools.elements()) {
    (tool["function"].given() ? tool["function"] : tool)["name"].string();
  }
  return tools.json().empty() ? Value() : tools.value();
}

}  // namespace

void set(Dict& dict, std::string_view key, Value value) {
  dict.set(Value::literal(key), std::move(value));
}

bool has_tools(const Json& request) {
  const Field tools = Field(request, "")["tools"];
  return !tools.json().empty();
}

bool lacks_content(const Json& request) {
  const std::vector<Field> messages = Field(request, "")["messages"].elements();
  return std::any_of(messages.begin(), messages.end(),
                     [](const Field& message) { return !message["content"].given(); });
}

Dict request_variables(const Json& request, const jinja::Template& reader, NoContent no_content) {
  const Field root(request, "");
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
  for (const Field& message : root["messages"].elements()) {
    messages.push_back(read_message(message, reader, no_content));
  }
  if (messages.empty()) fail("messages is empty");
  set(variables, "messages", std::move(messages));
  set(variables, "tools", read_tools(root["tools"]));
  set(variables, "add_generation_prompt", root["add_generation_prompt"].flag(true));
  return variables;
}

}  // namespace isobit::chat
