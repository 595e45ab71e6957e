// The phases that load the model and need no goldens.

#include <algorithm>
#include <cmath>
#include <random>

#include "base/fail.h"
#include "gate/answerer.h"
#include "gate/phases.h"

namespace isobit::gate {
namespace {

std::string describe(const Placement& part) {
  int ops = 0;
  for (const auto& [op, count] : part.op_counts) ops += count;
  return concat(ops, " ops of layers ", part.first_layer, " to ",
                part.first_layer + part.layers - 1, " run on ", part.backend);
}

std::string require_placed(const std::vector<Placement>& parts, const ScheduleOptions& schedule) {
  std::vector<std::string> descriptions;
  int layers_on_device = 0;
  for (const Placement& part : parts) {
    if (part.op_counts.empty()) fail(part.backend, " reports no ops");
    if (part.backend == schedule.backend) layers_on_device += part.layers;
  }
  for (const Placement& part : parts) {
    const bool was_asked_for =
        part.experts_only ? schedule.cpu_moe : schedule.gpu_layers == layers_on_device;
    if (part.backend != schedule.backend && !was_asked_for) {
      fail(describe(part), ", not on ", schedule.backend);
    }
    descriptions.push_back(describe(part));
  }
  if (descriptions.empty()) fail("the engine does not say where its ops run");
  return join(descriptions, "; ");
}

// The first is the longest.
std::vector<Query> batch_of(const Subject& subject) {
  const int count = subject.options.short_form ? 3 : 8;
  std::vector<Query> queries;
  queries.reserve(count);
  for (int i = 0; i < count; ++i) {
    queries.push_back({.prompt = subject.texts.prose(70 - 9 * i, 10 + i),
                       .max_tokens = subject.options.short_form ? 6 : 8});
  }
  return queries;
}

// Whatever the model, the reply is two tokens in random order, so some guesses are right and some
// are wrong.
Query coin_tosses(const Subject& subject) {
  const std::vector<Token> sides = subject.tokenizer.encode("a,");
  Query query = {.prompt = subject.texts.prompt("a,aa,,a,,aaa,"),
                 .max_tokens = subject.options.short_form ? 12 : 32};
  query.sampling = {.logit_bias = {{sides.front(), 1e3f}, {sides.back(), 1e3f}},
                    .top_k = 2,
                    .top_p = 1,
                    .min_p = 0,
                    .temperature = 100};
  return query;
}

void check_chunks(const Checks& checks, const Query& query, const Reply& alone) {
  const Subject& subject = checks.subject();
  ScheduleOptions schedule = plain_schedule(subject);
  for (const int chunk : {1, 7, 33}) {
    if (subject.options.short_form && chunk != 7) continue;
    schedule.chunk = chunk;
    LocalModel model(subject, schedule);
    checks.check(concat("chunks of ", chunk),
                 [&] { return checks.require_same(alone, model.ask(query)); });
  }
}

void check_batch(const Checks& checks, const std::vector<Query>& queries,
                 const std::vector<Reply>& alone) {
  ScheduleOptions schedule = plain_schedule(checks.subject());
  schedule.sequences = static_cast<int>(queries.size());
  schedule.context = std::min(schedule.context, 256);
  const auto answerer = make_answerer(checks.subject(), schedule);
  checks.check(concat("a batch of ", queries.size()), [&] {
    const std::vector<Reply> together = answerer->ask_all(queries);
    std::string measured;
    for (size_t i = 0; i < queries.size(); ++i) {
      const std::string detail = with_context(
          concat("request ", i + 1), [&] { return checks.require_same(alone[i], together[i]); });
      if (!detail.empty()) measured += (i == 0 ? "" : "; ") + detail;
    }
    return measured;
  });
}

void check_speculation(const Checks& checks, const Query& query, const Reply& alone) {
  const Subject& subject = checks.subject();
  ScheduleOptions schedule = plain_schedule(subject);
  const std::string& chosen = subject.options.engine.schedule.draft.drafter;
  for (const int most : {3, 7}) {
    if (subject.options.short_form && most != 3) continue;
    schedule.draft = {chosen == "none" ? "ngram" : chosen, most, false};
    LocalModel model(subject, schedule);
    checks.check(concat("drafts of ", most), [&] {
      const Reply reply = model.ask(query);
      checks.require_same(alone, reply);
      if (reply.drafted == 0) fail("nothing was drafted");
      return concat(reply.drafted, " tokens drafted");
    });
  }
}

}  // namespace

void check_placement(const Checks& checks) {
  const ScheduleOptions schedule = plain_schedule(checks.subject());
  LocalModel model(checks.subject(), schedule);
  checks.check("every op",
               [&] { return require_placed(model.engine().info().placement, schedule); });
}

void check_invariance(const Checks& checks) {
  const Subject& subject = checks.subject();
  const std::vector<Query> queries = batch_of(subject);
  if (!checks.has_room("all", queries[0].prompt.tokens.size() + queries[0].max_tokens)) return;
  const Query tosses = coin_tosses(subject);
  std::vector<Reply> alone;
  {
    const auto answerer = make_answerer(subject, plain_schedule(subject));
    checks.check("alone", [&] {
      std::vector<Reply> replies;
      replies.reserve(queries.size() + 1);
      for (const Query& query : queries) replies.push_back(answerer->ask(query));
      if (!subject.is_remote()) replies.push_back(answerer->ask(tosses));
      if (alone.empty()) alone = replies;
      for (size_t i = 0; i < replies.size(); ++i) checks.require_same(alone[i], replies[i]);
      return std::string();
    });
  }
  if (alone.empty()) return;
  check_batch(checks, queries, alone);
  if (subject.is_remote()) return;
  check_chunks(checks, queries[0], alone[0]);
  check_speculation(checks, tosses, alone.back());
}

void check_speed(const Checks& checks) {
  const Subject& subject = checks.subject();
  const ModelOptions& options = subject.options;
  const auto answerer = make_answerer(subject, plain_schedule(subject));
  const int length = options.short_form ? 128 : 512;
  const auto measure = [&](bool decodes) {
    // A new text each time, which no server has cached.
    Query query = {.prompt = subject.texts.endless(decodes ? 32 : length, std::random_device()()),
                   .max_tokens = decodes ? length / 8 : 1,
                   .timed = true};
    const Reply reply = answerer->ask(query);
    const double tokens =
        decodes ? reply.reply_tokens - 1 : std::ssize(query.prompt.tokens) - reply.reused_tokens;
    const double seconds = decodes ? reply.decode_s : reply.prefill_s;
    return seconds > 0 ? tokens / seconds : 0;
  };
  for (const bool decodes : {false, true}) {
    const std::string name = decodes ? "decode" : "prefill";
    const double floor = decodes ? options.least_decode_tps : options.least_prefill_tps;
    if (floor == 0) checks.skip(name, "it has no floor");
    if (floor == 0 || !checks.has_room(name, length + 1)) continue;
    checks.check(name, [&] {
      // The first run pays for warming up, and any may be disturbed.
      double best = measure(decodes);
      if (!options.short_form || best < floor) best = std::max(best, measure(decodes));
      if (best < floor) best = std::max(best, measure(decodes));
      std::string measured = concat(std::round(best * 10) / 10, " tokens/s");
      if (best < floor) fail(measured, ", under the floor of ", floor);
      return measured;
    });
  }
}

}  // namespace isobit::gate
