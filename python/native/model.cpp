#include "model.h"

#include <algorithm>
#include <utility>

#include "api/chat_fields.h"
#include "api/raw_prompt.h"
#include "api/replies.h"
#include "api/reply_fields.h"
#include "base/fail.h"
#include "base/front_end.h"
#include "generation/embedding.h"
#include "io/json.h"
#include "io/terminal_reporter.h"

namespace isobit::python {
namespace {

constexpr int kDefaultParallel = 8;

class CancellableReporter : public TerminalReporter {
 public:
  explicit CancellableReporter(app::Cancellation cancellation)
      : cancellation_(std::move(cancellation)) {}

  void advance(const Task& task, uint64_t done_bytes) override {
    if (cancellation_.cancelled()) fail("loading was cancelled");
    TerminalReporter::advance(task, done_bytes);
  }

 private:
  app::Cancellation cancellation_;
};

app::ModelOptions read_options(const Keywords& keywords) {
  app::ModelOptions options;
  std::map<std::string, app::Option> by_keyword;
  for (const app::Options& group :
       {app::parallel_options(options.engine.schedule, kDefaultParallel),
        app::template_options(options), app::schedule_options(options.engine),
        app::function_options(options.engine.function)}) {
    for (const app::Option& option : group) by_keyword[option_name(option.name)] = option;
  }
  for (const auto& given : keywords) {
    const auto found = by_keyword.find(given.first);
    if (found == by_keyword.end()) fail("unknown option ", quote(given.first));
    with_context(given.first, [&] { found->second.set(given.second); });
    options.chosen.emplace(found->second.name);
  }
  return app::checked(options);
}

}  // namespace

app::Lease load_model(const std::string& name, const Keywords& keywords,
                      const app::Cancellation& cancellation) {
  const app::ModelOptions options = read_options(keywords);
  return app::load_alone(app::ModelFile(name, app::ModelFile::Parts::with_tokenizer,
                                        CancellableReporter(cancellation)),
                         options);
}

Matrix embed(const app::Lease& model, const std::vector<std::string>& texts,
             const std::string& pooling, bool normalize, bool truncate,
             const app::Cancellation& cancellation) {
  EmbeddingOptions options{.normalize = normalize};
  if (!pooling.empty()) {
    options.pooling = with_context("pooling", [&] { return parse_pooling(pooling); });
  } else if (model->info().pooling == Pooling::rank) {
    fail(model->name(), " is a classifier: choose a pooling");
  }
  const EmbeddingPrompter prompter(model->metadata(), model->tokenizer(), model->context_for(0),
                                   truncate);
  const EngineInfo& info = model->info();
  Matrix matrix;
  matrix.columns =
      options.pooling == Pooling::rank ? std::max(info.classifier_outputs, 1) : info.embedding_size;
  for (size_t index = 0; index < texts.size();) {
    std::vector<app::Job> list;
    for (; index < texts.size() && list.size() < app::kMaxJobs; ++index) {
      list.push_back(app::embedding_job(with_context(
          concat("texts[", index, ']'), [&] { return prompter.for_text(texts[index], options); })));
    }
    app::Jobs jobs(model, std::move(list), cancellation);
    for (const app::Outcome& outcome : jobs.wait()) {
      matrix.values.insert(matrix.values.end(), outcome.embedding.begin(), outcome.embedding.end());
    }
  }
  return matrix;
}

Generation::Generation(const app::Lease& model, const std::string& request,
                       const app::Cancellation& cancellation) {
  const Json json = parse_json(request, "the request");
  const Fields body(json);
  app::Job job = api::read_job(body, *model);
  job.logprobs = api::read_logprobs(body);
  TextRequest& text = job.request;
  if (const Json* forced = body.find("forced")) text.forced = body.tokens_in(*forced, "tokens");
  if (body.flag("logits") == true) {
    logits_->columns = model->info().vocabulary;
    job.on_token = [logits = logits_, known_rows = text.forced.size()](const Drawn& drawn) {
      const std::span<const float> row = drawn.logits();
      // Not before the request has been checked, since it may be refused for its length.
      logits->values.reserve(known_rows * row.size());
      logits->values.insert(logits->values.end(), row.begin(), row.end());
    };
  }
  ChatPlan plan;
  if (const Json* prompt = body.find("prompt")) {
    text.prompt = body.tokens_in(*prompt, "prompt");
    text.options.constraint = api::raw_constraint(body);
  } else {
    plan = model->plan_chat(api::openai_chat_request(body));
    app::follow_plan(plan, text);
  }
  replies_ = std::make_unique<app::Replies>(model, std::vector{std::move(job)},
                                            app::plain_requester(cancellation), plan.new_parser);
}

std::string Generation::result() const {
  const ParsedReply& reply = replies_->reply();
  Json result = {{"text", reply.content},
                 {"reasoning", reply.reasoning},
                 {"calls", Json::array()},
                 {"receipt", replies_->jobs().receipt(0)}};
  for (const ToolCall& call : reply.calls) {
    const std::string id = api::make_call_id(
        concat(result["receipt"]["receipt_hash"].dump(), ' ', result["calls"].size()));
    result["calls"].push_back({{"id", id}, {"name", call.name}, {"arguments", call.arguments}});
  }
  return result.dump();
}

Matrix Generation::logprobs() const {
  Matrix column;
  for (const Logprobs& token : replies_->outcome().logprobs) {
    column.values.push_back(token.chosen.logprob);
  }
  return column;
}

}  // namespace isobit::python
