// The routes that show what a model is given, and generate nothing.

#include <algorithm>
#include <functional>
#include <unordered_map>
#include <utility>

#include "api/chat_fields.h"
#include "api/llama/routes.h"
#include "api/raw_prompt.h"
#include "api/reply_fields.h"
#include "base/fail.h"
#include "io/json.h"
#include "io/text_file.h"
#include "text/utf8_stream.h"

namespace isobit::api::llama {
namespace {

// Bytes that are not whole characters are given as numbers.
Json piece_json(const std::string& piece) {
  try {
    require_utf8(piece, "a piece");
    return piece;
  } catch (const Error&) {
    return std::vector<uint8_t>(piece.begin(), piece.end());
  }
}

// JSON that may be many times the size of its request. A long one is sent as it is written.
class LongResponse {
 public:
  explicit LongResponse(Exchange& exchange) : exchange_(&exchange) {}

  void write(std::string_view text) {
    text_ += text;
    if (text_.size() < kChunkBytes) return;
    if (!exchange_->streams()) exchange_->start_stream(kJson);
    exchange_->send(text_);
    text_.clear();
  }

  Response finish() {
    if (exchange_->streams()) exchange_->send(text_);
    return {kJson, std::move(text_)};
  }

 private:
  static constexpr size_t kChunkBytes = 1 << 20;

  Exchange* exchange_;
  std::string text_;
};

// A JSON array, in which each distinct token's item is made once.
void write_array(LongResponse& response, const std::vector<Token>& tokens,
                 const std::function<Json(Token)>& item_of) {
  std::unordered_map<Token, std::string> items;
  response.write("[");
  std::string_view separator;
  for (const Token token : tokens) {
    std::string& item = items[token];
    if (item.empty()) item = json_text(item_of(token));
    response.write(std::exchange(separator, ","));
    response.write(item);
  }
  response.write("]");
}

void write_text(LongResponse& response, std::span<const Token> tokens, const Tokenizer& tokenizer) {
  constexpr size_t kTokensAtOnce = 4096;
  const auto write_unquoted = [&](const std::string& text) {
    const std::string quoted = json_text(text);
    response.write(std::string_view(quoted).substr(1, quoted.size() - 2));
  };
  response.write("\"");
  Utf8Stream characters;
  while (!tokens.empty()) {
    const size_t count = std::min(tokens.size(), kTokensAtOnce);
    write_unquoted(characters.push(spelled_out(tokens.first(count), tokenizer)));
    tokens = tokens.subspan(count);
  }
  write_unquoted(characters.finish());
  response.write("\"");
}

ChatPlan plan_chat(const Fields& body, const app::Model& model) {
  return model.plan_chat_of_any_length(openai_chat_request(body));
}

// vLLM's `prompt` gets the vocabulary's frame by default, and llama-server's `content` does not.
std::vector<Token> tokens_of_text(const Fields& body, bool is_vllms, const Tokenizer& tokenizer) {
  const char* name = is_vllms ? "prompt" : "content";
  body.require_instead_of(name, {"input", "inputs", "text"});
  const TextSpan span = {body.text(name).value_or(""), body.flag("parse_special").value_or(true)};
  std::vector<Token> tokens = tokenizer.encode({&span, 1});
  if (body.flag("add_special").value_or(body.flag("add_special_tokens").value_or(is_vllms))) {
    const Frame& frame = tokenizer.frame();
    if (frame.first) tokens.insert(tokens.begin(), *frame.first);
    if (frame.last) tokens.push_back(*frame.last);
  }
  return tokens;
}

}  // namespace

Response tokenize(Exchange& exchange, app::Pool& pool) {
  const Fields body(exchange.body());
  const bool has_content = body.find("content") != nullptr;
  const bool is_chat = !has_content && body.find("messages") != nullptr;
  const bool is_vllms = is_chat || (!has_content && body.find("prompt") != nullptr);
  const bool with_pieces = body.flag("with_pieces").value_or(false);
  const bool with_spellings = body.flag("return_token_strs").value_or(false);
  const app::Lease model = lease_model(exchange, pool);
  const Tokenizer& tokenizer = model->tokenizer();
  const std::vector<Token> tokens =
      is_chat ? plan_chat(body, *model).tokens : tokens_of_text(body, is_vllms, tokenizer);
  LongResponse response(exchange);
  response.write(R"({"tokens":)");
  write_array(response, tokens, [&](Token token) -> Json {
    if (!with_pieces) return token;
    return {{"id", token}, {"piece", piece_json(spelled_out({&token, 1}, tokenizer))}};
  });
  if (is_vllms) {
    response.write(
        concat(R"(,"count":)", tokens.size(), R"(,"max_model_len":)", model->context_for(0)));
  }
  if (with_spellings) {
    response.write(R"(,"token_strs":)");
    write_array(response, tokens, [&](Token token) -> Json { return tokenizer.spelling(token); });
  }
  response.write("}");
  return response.finish();
}

Response detokenize(Exchange& exchange, app::Pool& pool) {
  const Fields body(exchange.body());
  const std::vector<Token> tokens = body.tokens_in(body.require("tokens"), "tokens");
  const app::Lease model = lease_model(exchange, pool);
  const Tokenizer& tokenizer = model->tokenizer();
  for (const Token token : tokens) require_within("tokens", token, 0, tokenizer.size() - 1);
  LongResponse response(exchange);
  // The two servers get the same request, and their clients read different fields.
  for (const char* opening : {R"({"content":)", R"(,"prompt":)"}) {
    response.write(opening);
    write_text(response, tokens, tokenizer);
  }
  response.write("}");
  return response.finish();
}

Response apply_template(Exchange& exchange, app::Pool& pool) {
  const app::Lease model = lease_model(exchange, pool);
  Json request = openai_chat_request(Fields(exchange.body()));
  return Json{{"prompt", prompt_text(model->chat_prompt(std::move(request)))}};
}

Response count_chat_tokens(Exchange& exchange, app::Pool& pool) {
  const app::Lease model = lease_model(exchange, pool);
  return Json{{"object", "response.input_tokens"},
              {"input_tokens", plan_chat(Fields(exchange.body()), *model).tokens.size()}};
}

}  // namespace isobit::api::llama
