// Qwen3-Coder and Qwen3.5. A string is written bare, so only the schema tells "1" from 1.

#include "base/fail.h"
#include "chat/dialect.h"
#include "chat/gbnf.h"

namespace isobit::chat {
namespace {

constexpr std::string_view kValueEnd = "</parameter>";

bool is_bare(const Shape& shape) { return shape.plain && shape.type == "string"; }

// Whether a value that reads as JSON of this type is meant so. A string with a pattern or a length
// is quoted when a grammar must hold it to those.
bool is_meant(const Shape& shape, std::string_view type) {
  if (type == "string") return !shape.plain && (shape.type == "string" || shape.type.empty());
  return shape.type.empty() || shape.type == type || (shape.type == "integer" && type == "number");
}

std::string value_json(const Tool& tool, std::string_view name, std::string_view text) {
  if (text.starts_with('\n')) text.remove_prefix(1);
  if (text.ends_with('\n')) text.remove_suffix(1);
  const std::string_view json = json_spelling(text);
  const std::string_view type = json_type(json);
  const std::vector<Member>& members = tool.arguments().members;
  const auto member = std::ranges::find(members, name, &Member::name);
  const bool is_json = member == members.end()
                           ? type != "string"
                           : std::ranges::any_of(member->shapes, [&](const Shape& shape) {
                               return is_meant(shape, type);
                             });
  return is_json && !type.empty() ? std::string(json) : json_string(text);
}

bool read(Scanner& in, const Tools& tools, std::vector<ToolCall>& calls) {
  if (!in.take_after_space("<function=")) return false;
  const Tool* tool = find_tool(tools, in.take_to_any(kNameEnds));
  if (tool == nullptr || !in.take(">")) return false;
  std::vector<std::string> members;
  while (in.take_after_space("<parameter=")) {
    const std::string_view name = in.take_to_any(">\n");
    const auto value = in.take(">") ? in.take_through(kValueEnd) : std::nullopt;
    if (!value) return false;
    members.push_back(concat(json_string(name), ":", value_json(*tool, name, *value)));
  }
  calls.push_back({tool->name(), concat("{", join(members, ","), "}")});
  return in.take("</function>") && (in.take_after_space("</tool_call>") || in.at_end());
}

// With the line break that follows it.
std::string value_grammar(GrammarBuilder& builder, const Tool& tool, const Shapes& shapes,
                          bool exact) {
  std::vector<std::string> options;
  for (const Shape& shape : shapes) {
    const bool is_text = shape.type.empty() || shape.type == "string";
    if (is_text && shape.choices.empty() && (shape.plain || !exact)) {
      return add_text_without(builder, kValueEnd);
    }
    if (!shape.choices.empty() && (is_bare(shape) || !exact)) {
      for (const std::string& choice : shape.choices) options.push_back(gbnf_literal(choice));
      continue;
    }
    options.push_back(tool.add_json(builder, shape));
    if (shape.plain && shape.type == "boolean") options.emplace_back(R"("True" | "False")");
    if (shape.plain && shape.type == "null") options.emplace_back(R"("None")");
  }
  return any_of(options) + R"( "\n")";
}

std::string call_grammar(GrammarBuilder& builder, const Tool& tool, bool exact) {
  tool.require_plain();
  std::vector<MemberRule> members;
  for (const Member& member : tool.arguments().members) {
    if (member.name.find_first_of(">\n") != std::string::npos) {
      fail("this model cannot write a parameter named ", quote(member.name));
    }
    const std::string body =
        concat(gbnf_literal("<parameter=" + member.name + ">\n"), " ",
               value_grammar(builder, tool, member.shapes, exact), R"( "</parameter>\n")");
    members.push_back({builder.add("parameter", body), member.required});
  }
  const std::string parameters =
      tool.arguments().any_members
          ? concat(R"(("<parameter=" [^>\n]+ ">\n" )", add_text_without(builder, kValueEnd),
                   R"( "</parameter>\n")*)")
          : add_members(builder, members, R"("")", exact);
  return concat(gbnf_literal("<tool_call>\n<function=" + tool.name() + ">\n"), " ", parameters,
                R"( "</function>\n</tool_call>")");
}

}  // namespace

const CallFormat kXmlCalls = {.signs = {"<tool_call>", "<parameter="},
                              .opener = "<tool_call>",
                              .read = read,
                              .call_grammar = call_grammar,
                              .between = R"("\n"?)"};

}  // namespace isobit::chat
