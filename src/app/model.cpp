#include "app/model.h"

#include <algorithm>
#include <climits>
#include <utility>

#include "app/jobs.h"
#include "app/worker.h"
#include "base/log.h"
#include "io/json.h"
#include "receipts/receipt.h"
#include "weights/weight_watch.h"

namespace isobit::app {
namespace {

// No request is to blame for what goes wrong with the weights.
template <class Work>
auto as_our_failure(const Work& work) {
  try {
    return work();
  } catch (const Error& error) {
    throw Failure(Failure::Kind::unavailable, error.what());
  }
}

}  // namespace

Model::Model(const ModelFile& file, const ModelOptions& options, Counters& counters)
    : ConfiguredModel(file, options),
      fingerprinter_(file, options.chat_template),
      grammars_(file.tokenizer()) {
  const Stopwatch clock;
  worker_ = std::make_unique<Worker>(*this, counters);
  load_s_ = file.open_s() + clock.seconds();
  ++counters.loads;
  log_line("loaded ", name(), " in ", static_cast<int>(load_s_ * 1000), " ms on ", info().backend,
           " (", info().device, "), context ", info().context);
}

Model::~Model() = default;

const EngineInfo& Model::info() const { return worker_->info(); }

int Model::context_for(int wanted) const {
  const int limit = wanted > 0 ? wanted : defaults().context;
  return limit > 0 ? std::min(limit, info().context) : info().context;
}

ChatPlan Model::plan_chat(Json request, size_t fit_tokens) const {
  // A prompt that a client could trim to fit still gets its exact count.
  const size_t most_tokens = size_t{4} * info().context + (1 << 16);
  try {
    return plan_within(std::move(request), most_tokens, fit_tokens);
  } catch (const TooManyTokens& error) {
    throw PromptTooLong(static_cast<int>(error.at_least), info().context,
                        concat("more than ", most_tokens));
  }
}

Json Model::fingerprint() const {
  return as_our_failure([&] { return fingerprinter_.fingerprint(info()); });
}

std::string Model::system_fingerprint() const { return fingerprint_id(fingerprint()); }

bool Model::is_stale() const { return !info().weight_watch->fault().empty(); }

Lease load_alone(const ModelFile& file, ModelOptions options) {
  struct Alone {
    Counters counters;
    std::optional<Model> model;
  };
  options.queue = INT_MAX;
  const auto alone = std::make_shared<Alone>();
  return {alone, &alone->model.emplace(file, options, alone->counters)};
}

Json Jobs::receipt(size_t index) const {
  return as_our_failure([&] {
    return model_->fingerprinter().receipt(model_->info(), job(index).request, outcome(index),
                                           model_->load_s(), outcome(index).prompt_row_hashes);
  });
}

}  // namespace isobit::app
