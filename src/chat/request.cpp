#include "chat/request.h"

#include <algorithm>
#include <array>

#include "base/fail.h"
#include "io/json.h"
#include "jinja/from_json.h"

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

// A part of the request that knows its own path. An absent one is null.
class Field {
 public:
  Field(const Json& json, std::string path) : json_(json), path_(std::move(path)) {}

  const Json& json() const { return json_; }
  const std::string& path() const { return path_; }
  bool given() const { return !json_.is_null(); }

  void require(bool holds, std::string_view wanted) const {
    if (holds) return;
    const std::string name = path_.empty() ? "the request" : path_;
    if (!given()) fail(name, " is missing; it must be ", wanted);
    fail(name, " must be ", wanted, ", got ", json_.type_name());
  }

  Field operator[](const std::string& key) const {
    static const Json kAbsent;
    require(json_.is_object(), "an object");
    const auto found = json_.find(key);
    return {found != json_.end() ? *found : kAbsent, path_.empty() ? key : path_ + "." + key};
  }

  std::vector<Field> elements() const {
    require(json_.is_array(), "an array");
    std::vector<Field> fields;
    for (const Json& item : json_)
      fields.emplace_back(item, concat(path_, "[", fields.size(), "]"));
    return fields;
  }

  const std::string& string() const {
    require(json_.is_string(), "a string");
    return json_.get_ref<const std::string&>();
  }

  Value value() const {
    return with_context(path_, [&] { return jinja::from_json(json_); });
  }

  Dict dict() const {
    require(json_.is_object(), "an object");
    return value().dict();
  }

 private:
  const Json& json_;
  std::string path_;
};

// Keeps the key's place, and its lack of trust, if the request has it.
void set(Dict& dict, std::string_view key, Value value) {
  dict.set(Value::literal(key), std::move(value));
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

  const Field prompt = root["add_generation_prompt"];
  prompt.require(!prompt.given() || prompt.json().is_boolean(), "true or false");
  set(variables, "add_generation_prompt", !prompt.given() || prompt.json().get<bool>());
  return variables;
}

}  // namespace isobit::chat
