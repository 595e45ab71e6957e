#include "isobit/engine.h"

#include <algorithm>
#include <utility>

#include "base/fail.h"
#include "runtime/drafters.h"
#include "runtime/loading.h"

namespace isobit {
namespace {

constexpr int kMaxThreads = 1024;
constexpr int kMaxChunk = 1 << 16;
constexpr int kMaxSequences = 4096;

void check(const ScheduleOptions& schedule) {
  require_within("threads", schedule.threads, 0, kMaxThreads);
  require_within("GPU layers", schedule.gpu_layers, -1, INT_MAX);
  require_within("chunk", schedule.chunk, 0, kMaxChunk);
  require_within("context", schedule.context, 0, kMaxContext);
  require_within("sequences", schedule.sequences, 1, kMaxSequences);
  require_within("KV tokens", schedule.kv_tokens, 0, kMostKvTokens);
  require_within("cached prompts", schedule.cached_prompts, 0, kMaxSequences);
  require_within("draft length", schedule.draft.most, 1, kMostGuesses);
}

std::unique_ptr<Speculator> make_speculator(std::unique_ptr<Drafter> drafter,
                                            const DraftOptions& options, const LoadedModel& model) {
  if (!drafter) return nullptr;
  // Where the measurements start from.
  const bool all_on_device = std::ranges::all_of(
      model.placed.placement, [](const Placement& part) { return part.device_bytes > 0; });
  return std::make_unique<Speculator>(
      std::move(drafter), options,
      Speculator::Costs{all_on_device ? 0.03 : 0.2, model.traits.recurrent});
}

}  // namespace

Engine::Engine(const std::filesystem::path& gguf_path, const EngineOptions& options)
    : Engine(std::make_shared<const gguf::File>(gguf_path), options) {}

Engine::Engine(std::shared_ptr<const gguf::File> file, const EngineOptions& options)
    : file_(std::move(file)) {
  const ScheduleOptions& schedule = options.schedule;
  check(schedule);
  const Stopwatch clock;
  file_->survive_truncation();
  Model model = load_model(*file_);
  const double graph_s = clock.seconds();
  std::unique_ptr<Drafter> drafter = make_drafter(file_, model, options);
  info_ = {.family = model.family,
           .vocabulary = model.vocabulary,
           .trained_context = model.trained_context,
           .generates = model.outputs.logits != kNoOutput,
           .pooling = model.pooling,
           .embedding_size = model.width_of(model.outputs.hidden),
           .classifier_outputs = model.width_of(model.outputs.scores)};
  LoadedModel loaded = load_program(std::move(model), options);
  PlacedProgram& placed = loaded.placed;
  info_.function = loaded.function;
  info_.backend = placed.backend;
  info_.device = placed.device;
  info_.exact = placed.exact;
  info_.context = placed.limits.context;
  info_.kv_tokens = placed.limits.shared_tokens();
  info_.sequences = std::min(schedule.sequences, placed.limits.sequences);
  info_.placement = placed.placement;
  scheduler_ = std::make_unique<Scheduler>(
      std::move(placed.program), placed.limits, loaded.traits, loaded.reserved,
      make_speculator(std::move(drafter), schedule.draft, loaded));
  for (const MappedFile& mapping : file_->mappings()) {
    loaded.watch->add(std::shared_ptr<const MappedFile>(file_, &mapping));
  }
  info_.weight_watch = loaded.watch;
  // A write shows in a file's times before it does in its pages, so no wrong logit gets out.
  scheduler_->check_after_each_run([watch = loaded.watch] { watch->require_sound(); });

  std::vector<LoadStep>& profile = info_.load_profile;
  profile = loaded.profile;
  profile.insert(profile.begin(), {"reading the graph", graph_s});
  double rest_s = clock.seconds();
  for (const LoadStep& step : profile) rest_s -= step.seconds;
  profile.push_back({"setting up the backend", rest_s});
}

Engine::~Engine() = default;

EngineUsage Engine::usage() const { return scheduler_->usage(); }

Session Engine::open_session(uint64_t client) {
  return {scheduler_.get(), &scheduler_->open(client)};
}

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

void Session::pause() { scheduler_->pause(*sequence_); }

void Session::resume() { scheduler_->resume(*sequence_); }

}  // namespace isobit
