#include <algorithm>

#include "base/fail.h"
#include "base/stopwatch.h"
#include "io/json.h"
#include "server/raw_prompt.h"
#include "server/reply_fields.h"
#include "server/reply_json.h"
#include "server/routes.h"

namespace isobit::server {
namespace {

constexpr Unsupported kImages[] = {{"images", "[[]]"}};
// Ollama's templates are in Go's language.
constexpr Unsupported kTemplate[] = {{"template", R"([""])"}};

// Older clients give calls no ids, and say only which tool a result is from.
Json read_messages(const Fields& body) {
  Json messages = Json::array();
  std::vector<std::pair<std::string, std::string>> unanswered;  // each call's tool and id
  for (const Fields& given : body.objects("messages")) {
    given.refuse(kImages);
    Json message = message_json(given.required_text("role"), joined_text(given, "content"));
    if (const auto thinking = given.text("thinking")) message["reasoning_content"] = *thinking;
    if (message["role"] != "tool") unanswered.clear();
    for (const Fields& call : given.objects("tool_calls")) {
      const Fields function = call.object("function");
      const std::string name = function.required_text("name");
      const std::string id = call.text("id").value_or(make_call_id(call.path_of("id")));
      const Json* arguments = function.find("arguments");
      message["tool_calls"].push_back(call_json(id, name, arguments ? *arguments : Json::object()));
      unanswered.emplace_back(name, id);
    }
    if (message["role"] == "tool") {
      const std::string tool = given.text("tool_name").value_or("");
      if (!tool.empty()) message["name"] = tool;
      const auto call = std::ranges::find_if(
          unanswered, [&](const auto& made) { return tool.empty() || made.first == tool; });
      if (call != unanswered.end()) {
        message["tool_call_id"] = call->second;
        unanswered.erase(call);
      }
      copy_fields(given, {"tool_call_id"}, message);
    }
    messages.push_back(std::move(message));
  }
  return messages;
}

// All of a chat request but its messages.
Json read_settings(const Fields& body) {
  Json request = Json::object();
  copy_fields(body, {"tools", "tool_choice", "chat_template_kwargs"}, request);
  copy_think(body, request);
  const Json* format = body.find("format");
  if (format == nullptr || *format == "") return request;
  if (*format == "json") {
    request["response_format"]["type"] = "json_object";
  } else if (format->is_object()) {
    request["response_format"] = schema_format(*format);
  } else {
    body.reject("format", R"(expected "json" or a JSON schema)");
  }
  return request;
}

// What the routes `chat` and `generate` share.
class Turn {
 public:
  enum class Shape { chat, generate };

  Turn(Exchange& exchange, serving::Pool& pool, Shape shape)
      : exchange_(&exchange),
        pool_(&pool),
        body_(exchange.body()),
        shape_(shape),
        streams_(body_.flag("stream").value_or(true)) {}

  // Answers a request that has no prompt.
  void load_or_unload() {
    const bool unloads = read_keep_alive(body_) == serving::KeepAlive::zero();
    name_ = body_.text("model").value_or("");
    if (unloads) {
      pool_->unload(name_);
    } else {
      load();
    }
    Json reply = line({});
    reply["done"] = true;
    reply["done_reason"] = unloads ? "unload" : "load";
    exchange_->respond(reply);
  }

  serving::Lease load() {
    serving::Lease model = lease_model(*exchange_, *pool_);
    load_s_ = clock_.seconds();
    name_ = model->name();
    if (body_.text("model") == name_ + ":latest") name_ += ":latest";
    return model;
  }

  serving::Job job(const serving::Model& model) const {
    serving::Job job = read_job(body_.object("options"), model);
    job.logprobs = read_logprobs(body_);
    return job;
  }

  void answer(Replies& replies, bool with_context = false) {
    if (streams_) exchange_->start_stream(kJsonLines);
    News news;
    while (const std::optional<Step> step = replies.next()) {
      add(*step, replies, news);
      if (streams_ && !step->deltas.empty()) {
        exchange_->send(line_text(line(std::exchange(news, {}))));
      }
    }
    Json last = line(news);
    add_ending(replies, last);
    if (with_context) {
      Json& context = last["context"] = replies.job().request.prompt;
      for (const Token token : replies.outcome().tokens) context.push_back(token);
    }
    if (streams_) return exchange_->send(line_text(last));
    exchange_->respond(last);
  }

 private:
  // What has not been sent yet.
  struct News {
    std::string content;
    std::string thinking;
    std::vector<Json> calls;
    std::vector<Json> logprobs;
  };

  static void add(const Step& step, const Replies& replies, News& news) {
    if (step.logprobs) {
      news.logprobs.push_back(logprobs_json(replies.model().tokenizer(), *step.logprobs));
    }
    for (const ReplyDelta& delta : step.deltas) {
      if (delta.kind == ReplyDelta::Kind::content) news.content += delta.text;
      if (delta.kind == ReplyDelta::Kind::reasoning) news.thinking += delta.text;
      if (delta.kind != ReplyDelta::Kind::call) continue;
      // The parser announces a call once it is whole.
      const std::string& arguments = replies.reply().calls.at(delta.call).arguments;
      Json call = call_json(replies.call_id(0, delta.call), delta.text,
                            parse_json(arguments, "a call's arguments"));
      call["function"]["index"] = delta.call;
      news.calls.push_back(std::move(call));
    }
  }

  Json line(const News& news) const {
    Json json = {{"model", name_}, {"created_at", time_text(std::chrono::system_clock::now())}};
    if (shape_ == Shape::chat) {
      json["message"] = message_json("assistant", news.content);
    } else {
      json["response"] = news.content;
    }
    Json& message = shape_ == Shape::chat ? json["message"] : json;
    if (!news.thinking.empty()) message["thinking"] = news.thinking;
    if (!news.calls.empty()) message["tool_calls"] = news.calls;
    if (!news.logprobs.empty()) json["logprobs"] = news.logprobs;
    json["done"] = false;
    return json;
  }

  void add_ending(const Replies& replies, Json& last) const {
    const serving::Outcome& outcome = replies.outcome();
    last["done"] = true;
    last["done_reason"] = replies.ending() == Ending::length ? "length" : "stop";
    last["total_duration"] = nanoseconds(clock_.seconds());
    last["load_duration"] = nanoseconds(load_s_);
    last["prompt_eval_count"] = replies.job().request.prompt.size();
    last["prompt_eval_duration"] = nanoseconds(outcome.prefill_s);
    last["eval_count"] = outcome.tokens.size();
    last["eval_duration"] = nanoseconds(outcome.decode_s);
    replies.add_record(last);
  }

  Stopwatch clock_;
  Exchange* exchange_;
  serving::Pool* pool_;
  Fields body_;
  Shape shape_;
  bool streams_;
  std::string name_;
  double load_s_ = 0;
};

void chat(Exchange& exchange, serving::Pool& pool) {
  Turn turn(exchange, pool, Turn::Shape::chat);
  const Fields body(exchange.body());
  Json request = read_settings(body);
  request["messages"] = read_messages(body);
  if (request["messages"].empty()) return turn.load_or_unload();
  const serving::Lease model = turn.load();
  Replies replies =
      start_chat(exchange, model, turn.job(*model), plan_chat(*model, std::move(request)));
  turn.answer(replies);
}

bool has_template(const serving::Model& model) {
  return model.options().chat_template || model.metadata().has("tokenizer.chat_template");
}

ChatPlan plan_generation(const Fields& body, const std::string& prompt,
                         const serving::Model& model) {
  Json request = read_settings(body);
  const std::string system = body.text("system").value_or("");
  const bool has_suffix = !body.text("suffix").value_or("").empty();
  if (body.flag("raw") != true && !has_suffix && has_template(model)) {
    if (!system.empty()) request["messages"].push_back(message_json("system", system));
    request["messages"].push_back(message_json("user", prompt));
    return plan_chat(model, std::move(request));
  }
  if (!system.empty()) body.reject("system", "it needs the chat template, which is not in use");
  model.file().require_generation();
  ChatPlan plan;
  plan.tokens = raw_prompt(prompt, body, model.tokenizer());
  plan.constraint = raw_constraint(Fields(request));
  plan.starts_text = false;
  return plan;
}

void generate(Exchange& exchange, serving::Pool& pool) {
  Turn turn(exchange, pool, Turn::Shape::generate);
  const Fields body(exchange.body());
  body.refuse(kImages);
  body.refuse(kTemplate);
  const std::string prompt = body.text("prompt").value_or("");
  if (prompt.empty() && body.text("suffix").value_or("").empty()) return turn.load_or_unload();
  const serving::Lease model = turn.load();
  ChatPlan plan = plan_generation(body, prompt, *model);
  if (const Json* given = body.find("context"); given != nullptr && *given != Json::array()) {
    std::vector<Token> tokens = body.tokens_in(*given, "context");
    const bool has_bos =
        !plan.tokens.empty() && plan.tokens.front() == model->tokenizer().frame().first;
    tokens.insert(tokens.end(), plan.tokens.begin() + (has_bos ? 1 : 0), plan.tokens.end());
    plan.tokens = std::move(tokens);
  }
  Replies replies = start_chat(exchange, model, turn.job(*model), std::move(plan));
  turn.answer(replies, body.flag("raw") != true);
}

}  // namespace

void add_ollama_chat_routes(Routes& routes) {
  routes.push_back({"POST", "/api/chat", Api::ollama, chat});
  routes.push_back({"POST", "/api/generate", Api::ollama, generate});
}

}  // namespace isobit::server
