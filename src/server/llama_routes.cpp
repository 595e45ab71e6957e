// llama-server's routes that generate nothing.

#include "base/fail.h"
#include "io/json.h"
#include "io/text_file.h"
#include "server/llama_completion.h"
#include "server/llama_prompts.h"
#include "server/replies.h"
#include "server/reply_fields.h"

namespace isobit::server {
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

void tokenize(Exchange& exchange, serving::Pool& pool) {
  const serving::Lease model = lease_model(exchange, pool);
  const Tokenizer& tokenizer = model->tokenizer();
  const Fields body(exchange.body());
  const TextSpan span = {body.text("content").value_or(""),
                         body.flag("parse_special").value_or(true)};
  std::vector<Token> tokens = tokenizer.encode({&span, 1});
  if (body.flag("add_special").value_or(false)) {
    const Frame& frame = tokenizer.frame();
    if (frame.first) tokens.insert(tokens.begin(), *frame.first);
    if (frame.last) tokens.push_back(*frame.last);
  }
  Json list = tokens;
  if (body.flag("with_pieces").value_or(false)) {
    for (Json& item : list) {
      const Token token = item.get<Token>();
      item = {{"id", token}, {"piece", piece_json(spelled_out({&token, 1}, tokenizer))}};
    }
  }
  exchange.respond(Json{{"tokens", std::move(list)}});
}

void detokenize(Exchange& exchange, serving::Pool& pool) {
  const serving::Lease model = lease_model(exchange, pool);
  const Fields body(exchange.body());
  const std::vector<Token> tokens = body.tokens_in(body.require("tokens"), "tokens");
  for (const Token token : tokens)
    require_within("tokens", token, 0, model->tokenizer().size() - 1);
  exchange.respond(Json{{"content", spelled_out(tokens, model->tokenizer())}});
}

void apply_template(Exchange& exchange, serving::Pool& pool) {
  const serving::Lease model = lease_model(exchange, pool);
  exchange.respond(Json{{"prompt", prompt_text(plan_chat(*model, exchange.body()).prompt)}});
}

void show_properties(Exchange& exchange, serving::Pool& pool) {
  const serving::Lease model = pool.acquire(exchange.query("model"));
  const serving::ModelOptions& options = model->options();
  const Tokenizer& tokenizer = model->tokenizer();
  const auto spelling = [&](std::optional<Token> token) {
    return token ? tokenizer.spelling(*token) : std::string_view();
  };
  Json settings = settings_json(model->defaults().reply);
  settings["seed"] = model->defaults().seed ? Json(*model->defaults().seed) : Json(-1);
  Json properties;
  properties["default_generation_settings"] = {{"params", settings},
                                               {"n_ctx", model->context_for(0)}};
  properties["total_slots"] = options.engine.schedule.sequences;
  // Clients are not told where files lie.
  properties["model_alias"] = model->name();
  properties["model_path"] = model->name();
  properties["modalities"] = {{"vision", false}, {"video", false}, {"audio", false}};
  properties["endpoint_slots"] = false;
  properties["endpoint_props"] = false;
  properties["endpoint_metrics"] = true;
  properties["chat_template"] = options.chat_template.value_or(
      std::string(model->metadata().text("tokenizer.chat_template", "")));
  properties["bos_token"] = spelling(tokenizer.bos());
  properties["eos_token"] = spelling(tokenizer.eos());
  properties["build_info"] = "isobit " ISOBIT_VERSION;
  properties["is_sleeping"] = false;
  properties["fingerprint"] = model->fingerprint();
  exchange.respond(properties);
}

}  // namespace

void add_llama_server_routes(Routes& routes) {
  routes.push_back({"POST", "/completion", Api::llama_server, answer_completion});
  routes.push_back({"POST", "/completions", Api::llama_server, answer_completion});
  routes.push_back({"POST", "/infill", Api::llama_server, answer_infill});
  routes.push_back({"POST", "/tokenize", Api::llama_server, tokenize});
  routes.push_back({"POST", "/detokenize", Api::llama_server, detokenize});
  routes.push_back({"POST", "/apply-template", Api::llama_server, apply_template});
  routes.push_back({"GET", "/props", Api::llama_server, show_properties});
}

}  // namespace isobit::server
