#include <optional>

#include "base/fail.h"
#include "gate/api_client.h"
#include "gate/own_server.h"
#include "gate/phases.h"

namespace isobit::gate {
namespace {

using Delivery = ApiClient::Delivery;

// Of our own server. Its boundary is reached by a prompt this long.
constexpr int kServedContext = 256;

std::string require_known_answer(const Checks& checks, const ApiClient& client,
                                 const Route& route = kCompletions,
                                 Delivery delivery = Delivery::whole) {
  const Subject& subject = checks.subject();
  const Reply& golden = subject.goldens.get(goldens_for(Phase::serving, subject)[0]);
  const Reply reply = client.call(route, delivery, {subject.texts.answers[0].prompt});
  if (!subject.is_remote() && !route.is_ollama && reply.logprobs.empty() && !golden.text.empty()) {
    fail("the reply has no logprobs");
  }
  return checks.require_same(golden, reply);
}

void check_routes(const Checks& checks, const ApiClient& client) {
  const Subject& subject = checks.subject();
  const bool can_chat = subject.model.file()->metadata().has("tokenizer.chat_template");
  const Query greeting = {subject.texts.prompt("Say hello."), 8};
  std::optional<Reply> first_chat;
  for (const Route& route : {kCompletions, kOllamaGenerate, kChatCompletions, kOllamaChat}) {
    if (route.is_ollama && subject.is_remote()) continue;
    for (const Delivery delivery : {Delivery::whole, Delivery::streamed}) {
      const std::string name =
          concat(route.path + 1, delivery == Delivery::whole ? "" : ", streamed");
      if (!route.is_chat) {
        checks.check(name, [&] { return require_known_answer(checks, client, route, delivery); });
      } else if (!can_chat) {
        checks.skip(name, "the model has no chat template");
      } else {
        checks.check(name, [&] {
          const Reply reply = client.call(route, delivery, greeting);
          if (!first_chat) first_chat = reply;
          checks.require_same(*first_chat, reply);
          return quote(reply.text);
        });
      }
    }
  }
}

std::string require_boundary(const Texts& texts, const ApiClient& client, int context) {
  try {
    const Reply reply = client.call(kCompletions, Delivery::whole, {texts.endless(context + 8, 5)});
    fail("a prompt longer than the context of ", context, " was answered with ", quote(reply.text));
  } catch (const Refusal&) {
  }
  const Query nearly_full = {texts.endless(context - 4, 5)};
  const int room = context - static_cast<int>(nearly_full.prompt.tokens.size());
  Reply reply;
  try {
    reply = client.call(kCompletions, Delivery::whole, nearly_full);
  } catch (const Refusal&) {
    // Some servers refuse a limit that cannot be reached.
    reply = client.call(kCompletions, Delivery::whole, {nearly_full.prompt, room});
  }
  std::string measured = concat(reply.reply_tokens, " tokens with room for ", room,
                                ", finish reason ", reply.finish_reason);
  // The last token needs no room, since nothing is computed from it.
  const bool filled = reply.finish_reason == "length" && reply.reply_tokens >= room - 1;
  if (reply.reply_tokens > room + 1 || (!filled && reply.finish_reason != "stop")) fail(measured);
  return measured;
}

// `context` is 0 if it is not known.
void check_server(const Checks& checks, const ApiClient& client, int context) {
  const Texts& texts = checks.subject().texts;
  check_routes(checks, client);
  checks.check("a cancelled request, then another", [&] {
    const Reply left = client.call(kCompletions, Delivery::abandoned, {texts.endless(32, 6), 200});
    if (!left.finish_reason.empty()) checks.note("the reply ended before it could be cancelled");
    return require_known_answer(checks, client);
  });
  constexpr const char* kBoundary = "the context boundary";
  if (context == 0) return checks.skip(kBoundary, "give the server's context with --ctx");
  checks.check(kBoundary, [&] {
    std::string measured = require_boundary(texts, client, context);
    require_known_answer(checks, client);
    return measured;
  });
}

}  // namespace

void check_serving(const Checks& checks) {
  const Subject& subject = checks.subject();
  if (subject.is_remote()) {
    return check_server(checks, ApiClient(subject.options),
                        subject.options.engine.schedule.context);
  }
  const int context = std::min(kServedContext, subject.context());
  std::optional<OwnServer> server;
  std::optional<ApiClient> client;
  for (int load = 1; load <= (subject.options.short_form ? 2 : 3); ++load) {
    checks.check(concat("fresh load ", load), [&] {
      client.reset();
      client.emplace(server.emplace(subject, context).url());
      return require_known_answer(checks, *client);
    });
  }
  if (client) check_server(checks, *client, context);
}

}  // namespace isobit::gate
