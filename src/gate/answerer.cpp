#include "gate/answerer.h"

#include <deque>

#include <algorithm>
#include "base/fail.h"
#include "gate/api_client.h"
#include "generation/text_generation.h"
#include "receipts/receipt.h"

namespace isobit::gate {

ScheduleOptions plain_schedule(const Subject& subject) {
  ScheduleOptions schedule = subject.options.engine.schedule;
  schedule.context = subject.context();
  schedule.cached_prompts = 0;
  schedule.draft.drafter = "none";
  return schedule;
}

LocalModel::LocalModel(const Subject& subject, const ScheduleOptions& schedule)
    : tokenizer_(&subject.tokenizer),
      engine_(subject.model.file(),
              {subject.options.engine.function, schedule, subject.options.engine.cache}) {
  const std::string& backend = subject.device.backend;
  if (schedule.gpu_layers != 0 &&
      std::ranges::count(engine_.info().placement, backend, &Placement::backend) == 0) {
    fail("no part of the model is on ", backend);
  }
}

std::vector<Reply> LocalModel::ask_all(const std::vector<Query>& queries) {
  std::vector<Reply> replies(queries.size());
  std::deque<Session> sessions;
  std::deque<TextGeneration> generations;
  for (size_t i = 0; i < queries.size(); ++i) {
    const Query& query = queries[i];
    TextRequest request = {.prompt = query.prompt.tokens};
    request.options.sampling = query.sampling;
    request.options.max_tokens = query.max_tokens;
    request.options.ignore_eos = query.timed;
    TextCallbacks callbacks;
    if (!query.timed) {
      callbacks.on_token = [&reply = replies[i]](const Drawn& drawn) {
        reply.logprobs.push_back(drawn.logprobs(0).chosen.logprob);
      };
    }
    generations.emplace_back(sessions.emplace_back(engine_.open_session()), *tokenizer_, request,
                             callbacks);
  }
  while (engine_.step()) {
  }
  for (size_t i = 0; i < queries.size(); ++i) {
    const TextResult result = generations[i].finish();
    replies[i] = {.text = result.text,
                  .tokens = result.tokens,
                  .logprobs = replies[i].logprobs,
                  .digest = digest(result.row_hashes),
                  .prompt_tokens = static_cast<int>(queries[i].prompt.tokens.size()),
                  .reply_tokens = static_cast<int>(result.tokens.size()),
                  .reused_tokens = result.reused_tokens,
                  .drafted = result.drafted,
                  .prefill_s = result.prefill_s,
                  .decode_s = result.decode_s};
  }
  return replies;
}

std::unique_ptr<Answerer> make_answerer(const Subject& subject, const ScheduleOptions& schedule) {
  if (subject.is_remote()) return std::make_unique<ApiClient>(subject.options);
  return std::make_unique<LocalModel>(subject, schedule);
}

}  // namespace isobit::gate
