// What a tool loses when a part of its schema cannot be enforced.

#include "scripted_chat.h"

namespace isobit::test {
namespace {

ScriptedChat chat_with(std::string_view signs) {
  return ScriptedChat(concat("{# ", signs, " #}{{ tools | tojson }}"));
}

Json offering(std::string_view parameters, bool is_strict = false) {
  Json fields;
  fields["tools"][0]["function"] = {
      {"name", "f"}, {"strict", is_strict}, {"parameters", parse_json(parameters, "it")}};
  return fields;
}

std::string hermes(std::string_view arguments) {
  return concat(R"(<tool_call>{"name": "f", "arguments": )", arguments, "}</tool_call>");
}

constexpr std::string_view kHermes = R"(<tool_call>{"name":)";
constexpr std::string_view kCount =
    R"({"properties": {"n": {"type": "integer"}}, "required": ["n"]})";

TEST(LooseTool, LosesOnlyWhatCannotBeEnforced) {
  ScriptedChat chat = chat_with(kHermes);
  // A schema for `a`, a valid value, and one that is still kept out.
  const std::array<const char*, 3> cases[] = {
      {R"({"type": "array", "contains": {"const": 1}, "not": {"const": []}})", "[1]", "1"},
      {R"({"type": ["string", "null"], "pattern": "\\bx"})", R"("x")", "1"},
      {R"({"oneOf": [{"type": "integer"}, {"type": "number"}]})", "1.5", "null"},
      {R"({"type": "array", "items": "string"})", R"(["x"])", "1"},
      {R"({"properties": {}, "if": {}, "then": {"required": ["b"]}})", R"({"b": 1})", "1"},
  };
  for (const auto& [schema, valid, invalid] : cases) {
    const std::string whole = concat(R"({"required": ["a"], "properties": {"a": )", schema, "}}");
    const ChatPlan plan = chat.plan(offering(whole));
    EXPECT_TRUE(chat.allows(plan, hermes(concat(R"({"a": )", valid, "}")))) << schema;
    EXPECT_FALSE(chat.allows(plan, hermes(concat(R"({"a": )", invalid, "}")))) << schema;
    EXPECT_FALSE(chat.allows(plan, hermes("{}"))) << schema;
    EXPECT_FAILS(chat.plan(offering(whole, true)),
                 "strict tool 'f': JSON Schema at #/properties/a");
  }
}

TEST(LooseTool, KeepsItsParametersInXml) {
  ScriptedChat chat = chat_with("<tool_call><parameter=");
  const auto call = [](std::string_view value) {
    return concat("<tool_call>\n<function=f>\n<parameter=n>\n", value,
                  "\n</parameter>\n</function>\n</tool_call>");
  };
  const char* schema =
      R"({"minProperties": 1, "properties": {"n": {"type": ["integer"], "not": {"const": 3}}}})";
  EXPECT_TRUE(chat.allows(chat.plan(offering(schema)), call("7")));
  EXPECT_FALSE(chat.allows(chat.plan(offering(schema)), call("x")));
  EXPECT_FAILS(chat.plan(offering(schema, true)), "'minProperties' cannot be enforced");
}

TEST(StrictTool, BindsACallWithoutItsOpener) {
  ScriptedChat chat = chat_with(R"(<|start_header_id|>"parameters":)");
  const std::string good = R"({"name": "f", "parameters": {"n": 1}})";
  const std::string bad = R"({"name": "f", "parameters": {"n": "x"}})";
  const ChatPlan strict = chat.plan(offering(kCount, true));
  EXPECT_TRUE(chat.allows(strict, good));
  EXPECT_FALSE(chat.allows(strict, bad));
  EXPECT_TRUE(chat.allows(strict, R"({"name": "Ada"})"));
  EXPECT_EQ(chat.read(strict, good).calls.size(), 1);
  EXPECT_EQ(chat.read(strict, bad), (ParsedReply{.content = bad}));
  EXPECT_EQ(chat.read(chat.plan(offering(kCount)), bad).calls.size(), 1);
}

TEST(StrictTool, TakesAnIntegerOf128Bits) {
  ScriptedChat chat = chat_with(kHermes);
  const std::string arguments = R"({"n": 340282366920938463463374607431768211455})";
  const ChatPlan plan = chat.plan(offering(kCount, true));
  EXPECT_TRUE(chat.allows(plan, hermes(arguments)));
  EXPECT_EQ(chat.read(plan, hermes(arguments)).calls, (std::vector<ToolCall>{{"f", arguments}}));
  EXPECT_FAILS(chat.plan(offering(R"({"properties": {"n": {"minimum": 1e41}}})", true)),
               "#/properties/n/minimum: numbers have at most 40 digits");
}

}  // namespace
}  // namespace isobit::test
