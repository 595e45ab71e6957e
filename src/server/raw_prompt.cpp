#include "server/raw_prompt.h"

#include "base/fail.h"
#include "grammar/json_schema.h"
#include "io/json.h"
#include "serving/jobs.h"

namespace isobit::server {
namespace {

std::string format_grammar(const Fields& format) {
  const std::string type = format.text("type").value_or("text");
  if (type == "text") return "";
  if (type == "json_object") return json_object_grammar();
  if (type != "json_schema") format.reject("type", concat(quote(type), " is not supported"));
  return json_schema_grammar(format.object("json_schema").require("schema"));
}

}  // namespace

std::vector<Token> raw_prompt(const std::string& text, const Fields& body,
                              const Tokenizer& tokenizer) {
  const std::string suffix = body.text("suffix").value_or("");
  if (suffix.empty()) return tokenizer.with_bos(tokenizer.encode(text));
  const InfillTokens& marks = tokenizer.infill();
  if (!marks.prefix || !marks.suffix || !marks.middle) {
    body.reject("suffix", "the model has no tokens for filling in the middle");
  }
  std::vector<Token> tokens;
  const auto add = [&](Token mark, const TextSpan& part) {
    tokens.push_back(mark);
    for (const Token token : tokenizer.encode({&part, 1})) tokens.push_back(token);
  };
  add(*marks.prefix, {text, false});
  add(*marks.suffix, {suffix, false});
  tokens.push_back(*marks.middle);
  return tokenizer.with_bos(std::move(tokens));
}

Constraint raw_constraint(const Fields& body) {
  Constraint constraint;
  const auto set = [&](std::string_view name, std::string grammar) {
    if (grammar.empty()) return;
    if (!constraint.grammar.empty()) body.reject(name, "the request has another constraint");
    constraint.grammar = std::move(grammar);
  };
  set("response_format", format_grammar(body.object("response_format")));
  if (const Json* schema = body.find("json_schema"))
    set("json_schema", json_schema_grammar(*schema));
  set("grammar", body.text("grammar").value_or(""));
  return constraint;
}

std::vector<Input> read_inputs(const Fields& body, std::string_view name) {
  const Json& field = body.require(name);
  std::vector<Input> inputs;
  const auto add = [&](const Json& value) {
    Input& input = inputs.emplace_back();
    if (value.is_string()) {
      input.text = value.get<std::string>();
    } else if (value.is_array()) {
      input.tokens = body.tokens_in(value, name);
    } else {
      body.reject(name, "expected a string, an array of token ids, or an array of either");
    }
  };
  if (!field.is_array() || field.empty() || field.front().is_number()) {
    add(field);
    return inputs;
  }
  if (field.size() > serving::kMaxJobs) {
    body.reject(name,
                concat("it has ", field.size(), " items, and the limit is ", serving::kMaxJobs));
  }
  for (const Json& item : field) add(item);
  return inputs;
}

}  // namespace isobit::server
