// The families that write a call's arguments as JSON.

#include "base/fail.h"
#include "chat/dialect.h"
#include "chat/history.h"

namespace isobit::chat {
namespace {

using Calls = std::vector<ToolCall>;

// {"name": ..., "arguments": ...}, in any order.
bool read_object(Scanner& in, const Tools& tools, Calls& calls) {
  ToolCall call{"", "{}"};
  if (!in.take_after_space("{")) return false;
  do {
    in.skip_space();
    const std::string_view key = in.take_json();
    const bool is_arguments = key == R"("arguments")" || key == R"("parameters")";
    if (!is_arguments && key != R"("name")" && key != R"("id")" && key != R"("type")") return false;
    if (!in.take_after_space(":")) return false;
    in.skip_space();
    const std::string_view value = in.take_json();
    const bool is_string = value.starts_with('"') && json_type(value) == "string";
    if (is_arguments) {
      call.arguments = is_string ? json_string_value(value) : std::string(value);
    } else if (!is_string) {
      return false;
    } else if (key == R"("name")") {
      call.name = json_string_value(value);
      if (find_tool(tools, call.name) == nullptr) return false;
    }
  } while (in.take_after_space(","));
  calls.push_back(std::move(call));
  return in.take("}");
}

bool read_list(Scanner& in, const Tools& tools, Calls& calls) {
  if (!in.take_after_space("[")) return false;
  do {
    if (!read_object(in, tools, calls)) return false;
  } while (in.take_after_space(","));
  return in.take("]");
}

// Models often end their turn in place of the closing marker.
bool read_closer(Scanner& in, std::string_view closer) {
  return in.take_after_space(closer) || in.at_end();
}

bool read_hermes(Scanner& in, const Tools& tools, Calls& calls) {
  return read_object(in, tools, calls) && read_closer(in, "</tool_call>");
}

bool read_phi(Scanner& in, const Tools& tools, Calls& calls) {
  return read_list(in, tools, calls) && read_closer(in, "<|/tool_call|>");
}

bool read_named(Scanner& in, const Tools& /*tools*/, Calls& calls) {
  in.skip_space();
  const std::string_view name = in.take_to_any(kNameEnds);
  if (in.take("[CALL_ID]")) in.take_to_any(kNameEnds);
  if (!in.take("[ARGS]")) return false;
  in.skip_space();
  calls.push_back({std::string(name), std::string(in.take_json())});
  return true;
}

// All but the closing brace.
std::string open_object(GrammarBuilder& builder, const Tool& tool, std::string_view key) {
  return concat(R"("{\"name\":" " "? )", gbnf_literal(json_string(tool.name()) + ","), R"( " "? )",
                gbnf_literal(json_string(key) + ":"), R"( " "? )",
                tool.add_json(builder, tool.arguments()));
}

std::string hermes_call(GrammarBuilder& builder, const Tool& tool, bool /*exact*/) {
  return concat(R"("<tool_call>" "\n"? )", open_object(builder, tool, "arguments"),
                R"( "}" "\n"? "</tool_call>")");
}

std::string llama_call(GrammarBuilder& builder, const Tool& tool, bool /*exact*/) {
  return open_object(builder, tool, "parameters") + R"( "}")";
}

std::string listed_call(GrammarBuilder& builder, const Tool& tool, bool /*exact*/) {
  return open_object(builder, tool, "arguments") + R"( (", \"id\": \"" [a-zA-Z0-9]{9} "\"")? "}")";
}

template <bool kHasId>
std::string named_call(GrammarBuilder& builder, const Tool& tool, bool /*exact*/) {
  return concat(gbnf_literal("[TOOL_CALLS]" + tool.name()),
                kHasId ? R"( ("[CALL_ID]" [a-zA-Z0-9]{9})?)" : "", R"( "[ARGS]" )",
                tool.add_json(builder, tool.arguments()));
}

// Phi-4-mini's template has no place for calls, and takes the tools as a string in a system
// message.
void adapt_for_phi(jinja::Dict& variables) {
  write_calls_as_content(variables, "<|tool_call|>", "<|/tool_call|>");
  move_tools_to_system_message(variables);
}

}  // namespace

const CallFormat kHermesCalls = {.signs = {"<tool_call>", R"("name":)"},
                                 .opener = "<tool_call>",
                                 .read = read_hermes,
                                 .call_grammar = hermes_call,
                                 .between = R"("\n"?)"};

const CallFormat kLlamaCalls = {.signs = {"<|start_header_id|>", R"("parameters":)"},
                                .opener = "<|python_tag|>",
                                .may_omit_opener = true,
                                .before_bare_name = R"({"name": )",
                                .read = read_object,
                                .call_grammar = llama_call,
                                .before = R"("<|python_tag|>"?)",
                                .adapt = give_each_call_a_message};

const CallFormat kPhiCalls = {.signs = {"<|tool|>", "<|/tool|>"},
                              .opener = "<|tool_call|>",
                              .may_omit_opener = true,
                              .read = read_phi,
                              .call_grammar = listed_call,
                              .before = R"("<|tool_call|>[")",
                              .between = R"("," " "?)",
                              .after = R"("]" "<|/tool_call|>"?)",
                              .adapt = adapt_for_phi};

const CallFormat kMistralListCalls = {.signs = {"[TOOL_CALLS]", "[AVAILABLE_TOOLS]"},
                                      .opener = "[TOOL_CALLS]",
                                      .read = read_list,
                                      .call_grammar = listed_call,
                                      .before = R"("[TOOL_CALLS]" " "? "[")",
                                      .between = R"("," " "?)",
                                      .after = R"("]")",
                                      .adapt = number_calls};

const CallFormat kMistralNamedCalls = {.signs = {"[TOOL_CALLS]", "[ARGS]"},
                                       .opener = "[TOOL_CALLS]",
                                       .read = read_named,
                                       .call_grammar = named_call<false>,
                                       .between = R"("")"};

const CallFormat kMistralIdCalls = {.signs = {"[CALL_ID]", "[ARGS]"},
                                    .opener = "[TOOL_CALLS]",
                                    .read = read_named,
                                    .call_grammar = named_call<true>,
                                    .between = R"("")",
                                    .adapt = number_calls};

}  // namespace isobit::chat
