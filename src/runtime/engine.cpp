#include "isobit/engine.h"

#include <algorithm>
#include <utility>

#include "backends/placement.h"
#include "base/fail.h"
#include "models/model.h"
#include "runtime/scheduler.h"
#include "weights/requantize.h"
#include "weights/weight_loader.h"

namespace isobit {
namespace {

constexpr int kMaxThreads = 1024;
constexpr int kMaxChunk = 1 << 16;
constexpr int kMaxSequences = 4096;
// Rows of logits are large, so forced tokens are scored this many at a time.
constexpr int kWantedRows = 64;

void check(const ScheduleOptions& schedule) {
  require_within("threads", schedule.threads, 0, kMaxThreads);
  require_within("GPU layers", schedule.gpu_layers, -1, INT_MAX);
  require_within("chunk", schedule.chunk, 1, kMaxChunk);
  require_within("context", schedule.context, 0, kMaxContext);
  require_within("sequences", schedule.sequences, 1, kMaxSequences);
}

Limits limits_for(const Model& model, const ScheduleOptions& schedule) {
  const int context = model.context(schedule.context);
  // An encoder takes each text whole.
  const int rows = model.graph.causal ? schedule.chunk : std::max(schedule.chunk, context);
  const int wanted_rows = model.outputs.logits == kNoOutput
                              ? rows
                              : std::min(rows, std::max(kWantedRows, schedule.sequences));
  return {rows, wanted_rows, schedule.sequences, context};
}

}  // namespace

Engine::Engine(const std::filesystem::path& gguf_path, const EngineOptions& options)
    : Engine(std::make_shared<const gguf::File>(gguf_path), options) {}

Engine::Engine(std::shared_ptr<const gguf::File> file, const EngineOptions& options)
    : file_(std::move(file)) {
  const ScheduleOptions& schedule = options.schedule;
  check(schedule);
  const Stopwatch clock;
  Model model = load_model(*file_);
  choose_weight_types(model.graph, options.function, model.vocabulary);
  const auto loader = std::make_shared<WeightLoader>(options.cache, schedule.threads);
  model.graph.loader = loader;
  const double graph_s = clock.seconds();
  const Limits limits = limits_for(model, schedule);
  const ModelTraits traits(model);
  info_ = {.family = model.family,
           .vocabulary = model.vocabulary,
           .trained_context = model.trained_context,
           .function = options.function,
           .generates = model.outputs.logits != kNoOutput,
           .pooling = model.pooling,
           .embedding_size = model.width_of(model.outputs.hidden),
           .classifier_outputs = model.width_of(model.outputs.scores)};
  PlacedProgram placed = place(std::move(model.graph), options, limits);
  info_.backend = placed.backend;
  info_.device = placed.device;
  info_.exact = placed.exact;
  info_.context = placed.limits.context;
  info_.kv_tokens = placed.limits.shared_tokens();
  info_.placement = placed.placement;
  scheduler_ = std::make_unique<Scheduler>(std::move(placed.program), placed.limits, traits);

  std::vector<LoadStep>& profile = info_.load_profile;
  profile = loader->profile();
  profile.insert(profile.begin(), {"reading the graph", graph_s});
  double rest_s = clock.seconds();
  for (const LoadStep& step : profile) rest_s -= step.seconds;
  profile.push_back({"setting up the backend", rest_s});
}

Engine::~Engine() = default;

EngineUsage Engine::usage() const { return scheduler_->usage(); }

Session Engine::open_session() { return {scheduler_.get(), &scheduler_->open()}; }

bool Engine::step() { return scheduler_->step(); }

Session::Session(Session&& other) noexcept
    : scheduler_(other.scheduler_), sequence_(std::exchange(other.sequence_, nullptr)) {}

Session& Session::operator=(Session&& other) noexcept {
  Session taken(std::move(other));
  std::swap(scheduler_, taken.scheduler_);
  std::swap(sequence_, taken.sequence_);
  return *this;
}

Session::~Session() {
  if (sequence_ != nullptr) scheduler_->close(*sequence_);
}

void Session::submit(Request request) { scheduler_->submit(*sequence_, std::move(request)); }

bool Session::busy() const { return sequence_->busy; }

const Result& Session::result() const { return sequence_->result; }

Result Session::generate(Request request) {
  submit(std::move(request));
  while (busy()) scheduler_->step();
  if (result().finish_reason == FinishReason::error) fail(result().error);
  return result();
}

std::vector<float> Session::embed(std::vector<Token> tokens, const EmbeddingOptions& options) {
  return generate({.prompt = std::move(tokens), .embedding = options}).embedding;
}

Session Session::fork() const { return {scheduler_, &scheduler_->fork(*sequence_)}; }

}  // namespace isobit
