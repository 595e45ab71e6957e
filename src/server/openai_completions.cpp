#include <algorithm>
#include <iomanip>

#include "base/fail.h"
#include "server/openai_envelope.h"
#include "server/raw_prompt.h"
#include "server/reply_fields.h"
#include "server/routes.h"
#include "text/unicode.h"
#include "text/utf8_stream.h"

namespace isobit::server {
namespace {

// With a control token spelled out.
std::string_view shown(const Tokenizer& tokenizer, Token token) {
  if (token >= tokenizer.size()) return "";
  return tokenizer.piece(token).empty() ? tokenizer.spelling(token) : tokenizer.piece(token);
}

// A token that is part of a character is written as OpenAI writes it, so that no two look alike.
std::string label(const Tokenizer& tokenizer, Token token) {
  const std::string_view bytes = shown(tokenizer, token);
  if (Utf8Stream().push(bytes) == bytes) return std::string(bytes);
  std::string text = "bytes:";
  for (const uint8_t byte : bytes) {
    text += concat("\\x", std::hex, std::setfill('0'), std::setw(2), static_cast<int>(byte));
  }
  return text;
}

// One choice's text and logprobs, since they were last taken.
class Choice {
 public:
  Choice(const Tokenizer& tokenizer, size_t index, bool with_logprobs)
      : tokenizer_(&tokenizer), index_(index), with_logprobs_(with_logprobs) {}

  void echo(const Input& input, const std::vector<Token>& prompt,
            const std::vector<Logprobs>& scores) {
    std::string text = input.text.value_or("");
    for (const Token token : input.tokens) text += shown(*tokenizer_, token);
    text_ += text;
    if (!with_logprobs_) return;
    std::string_view rest = text;
    for (size_t at = 0; at < prompt.size(); ++at) {
      add_token(prompt[at], at == 0 ? nullptr : &scores.at(at - 1), take_text(prompt[at], rest));
    }
    characters_ = std::ranges::count_if(text, starts_character);
  }

  void add(const Step& step) {
    for (const ReplyDelta& delta : step.deltas) text_ += delta.text;
    if (!step.logprobs) return;
    const Token token = step.logprobs->chosen.token;
    add_token(token, &*step.logprobs, token < tokenizer_->size() ? tokenizer_->piece(token) : "");
  }

  bool has_news() const { return !text_.empty() || !tokens_.empty(); }

  Json take(const Json& finish_reason) {
    Json logprobs;
    if (with_logprobs_) {
      logprobs["tokens"] = std::exchange(tokens_, {});
      logprobs["token_logprobs"] = std::exchange(token_logprobs_, {});
      logprobs["top_logprobs"] = std::exchange(top_logprobs_, {});
      logprobs["text_offset"] = std::exchange(offsets_, {});
    }
    return {{"index", index_},
            {"text", std::exchange(text_, {})},
            {"logprobs", std::move(logprobs)},
            {"finish_reason", finish_reason}};
  }

 private:
  // A prompt's text lacks the BOS and the first space that the tokenizer may have added.
  std::string_view take_text(Token token, std::string_view& rest) const {
    std::string_view text = shown(*tokenizer_, token);
    if (!rest.starts_with(text)) text = tokenizer_->piece(token);
    if (!rest.starts_with(text) && text.starts_with(' ')) text.remove_prefix(1);
    rest.remove_prefix(std::min(text.size(), rest.size()));
    return text;
  }

  void add_token(Token token, const Logprobs* logprobs, std::string_view text) {
    tokens_.push_back(label(*tokenizer_, token));
    offsets_.push_back(characters_);
    characters_ += std::ranges::count_if(text, starts_character);
    Json& own = token_logprobs_.emplace_back();
    Json& top = top_logprobs_.emplace_back();
    if (logprobs == nullptr) return;
    own = logprobs->chosen.logprob;
    for (const TokenLogprob& other : logprobs->top) {
      top[label(*tokenizer_, other.token)] = other.logprob;
    }
    top[tokens_.back()] = own;
  }

  const Tokenizer* tokenizer_;
  size_t index_;
  bool with_logprobs_;
  size_t characters_ = 0;
  std::string text_;
  std::vector<std::string> tokens_;
  std::vector<size_t> offsets_;
  std::vector<Json> token_logprobs_;
  std::vector<Json> top_logprobs_;
};

std::vector<serving::Job> read_jobs(const Fields& body, const std::vector<Input>& inputs,
                                    const serving::Model& model, bool echoes) {
  model.file().require_generation();
  serving::Job job = read_job(body, model);
  const Json* logprobs = body.find("logprobs");
  job.logprobs = logprobs != nullptr && logprobs->is_boolean()
                     ? read_logprobs(body)
                     : body.integer("logprobs", 0, serving::kMaxTopLogprobs);
  job.prompt_logprobs = echoes && job.logprobs;
  job.request.options.constraint = raw_constraint(body);
  const bool has_suffix = !body.text("suffix").value_or("").empty();
  std::vector<std::vector<Token>> prompts;
  for (const Input& input : inputs) {
    if (has_suffix && (echoes || !input.text || inputs.size() > 1)) {
      body.reject("suffix", "it goes only with one prompt of text, and no echo");
    }
    prompts.push_back(input.text ? raw_prompt(*input.text, body, model.tokenizer()) : input.tokens);
  }
  return jobs_for(std::move(job), prompts, read_choices(body));
}

void completions(Exchange& exchange, serving::Pool& pool) {
  const Fields body(exchange.body());
  body.refuse(kUnsupportedByCompletions);
  Envelope envelope(exchange, body);
  const std::vector<Input> inputs = read_inputs(body, "prompt");
  const int each = read_choices(body);
  const bool echoes = body.flag("echo").value_or(false);
  const serving::Lease model = lease_model(exchange, pool);
  Replies replies(exchange, model, read_jobs(body, inputs, *model, echoes));

  envelope.open(replies, "cmpl-", "text_completion");
  std::vector<Choice> choices;
  while (choices.size() < replies.size()) {
    choices.emplace_back(model->tokenizer(), choices.size(), replies.job().logprobs.has_value());
  }
  while (const std::optional<Step> step = replies.next()) {
    const size_t index = step->choice;
    Choice& choice = choices[index];
    if (echoes && step->first) {
      choice.echo(inputs[index / each], replies.job(index).request.prompt,
                  replies.outcome(index).prompt_logprobs);
    }
    choice.add(*step);
    if (envelope.streams() && (step->last || choice.has_news())) {
      envelope.stream(std::vector<Json>(
          1, choice.take(step->last ? Json(envelope.finish_reason(index)) : Json())));
    }
  }
  if (envelope.streams()) return;
  Json whole;
  for (Choice& choice : choices) whole.push_back(choice.take(envelope.finish_reason(whole.size())));
  envelope.respond(std::move(whole));
}

}  // namespace

void add_openai_completion_routes(Routes& routes) {
  routes.push_back({"POST", "/v1/completions", Api::openai, completions});
}

}  // namespace isobit::server
