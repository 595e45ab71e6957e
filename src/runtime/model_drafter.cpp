#include <algorithm>

#include "base/fail.h"
#include "runtime/drafters.h"
#include "runtime/loading.h"

namespace isobit {
namespace {

// It is loaded first, and must leave a device's memory to the model that it drafts for.
constexpr int kMostContext = 16384;

class ModelDrafter final : public Drafter {
 public:
  ModelDrafter(std::shared_ptr<const gguf::File> file, LoadedModel loaded, int vocabulary,
               int slots)
      : file_(std::move(file)),
        context_(loaded.placed.limits.context),
        shared_vocabulary_(std::min(vocabulary, loaded.traits.vocabulary)),
        scheduler_(std::move(loaded.placed.program), loaded.placed.limits, loaded.traits,
                   loaded.reserved),
        rates_(slots),
        has_new_text_(slots) {
    for (int slot = 0; slot < slots; ++slot) sequences_.push_back(&scheduler_.open());
  }

  void begin(const Sequence& sequence) override {
    rates_[sequence.slot] = HitRate();
    has_new_text_[sequence.slot] = true;
  }

  void estimate(const Sequence& sequence, std::span<float> chances) override {
    HitRate& rate = rates_[sequence.slot];
    rate.fade();
    std::ranges::fill(chances, sequence.length() < context_ ? rate.chance() : 0);
  }

  void guess(std::span<DraftJob> jobs) override {
    for (const DraftJob& job : jobs) {
      // With the same options it draws with the same noise, so it errs only where its logits do.
      Request request = {.prompt = job.sequence->tokens,
                         .max_tokens = job.count,
                         .sampling = job.sequence->request.sampling};
      for (Token& token : request.prompt) token = std::min(token, shared_vocabulary_ - 1);
      auto& biases = request.sampling.logit_bias;
      biases.erase(biases.lower_bound(shared_vocabulary_), biases.end());
      const int slot = job.sequence->slot;
      // Reusing more than the model did would show in the time.
      if (has_new_text_[slot]) {
        scheduler_.hand_over(*sequences_[slot], job.sequence->result.reused_tokens);
      }
      has_new_text_[slot] = false;
      request.reuse.salt = job.sequence->reuse.salt;
      scheduler_.submit(*sequences_[slot], std::move(request));
    }
    while (scheduler_.step()) {
    }
    for (DraftJob& job : jobs) {
      job.guesses = sequences_[job.sequence->slot]->result.tokens;
      for (Token& token : job.guesses) token = std::min(token, shared_vocabulary_ - 1);
    }
  }

  void learn(const Sequence& sequence, int guessed, int accepted) override {
    rates_[sequence.slot].add_run(guessed, accepted);
  }

 private:
  std::shared_ptr<const gguf::File> file_;
  int context_;
  int shared_vocabulary_;
  Scheduler scheduler_;
  std::vector<Sequence*> sequences_;
  std::vector<HitRate> rates_;
  std::vector<bool> has_new_text_;
};

}  // namespace

std::unique_ptr<Drafter> make_model_drafter(std::shared_ptr<const gguf::File> file, int vocabulary,
                                            EngineOptions options) {
  Model model = load_model(*file);
  if (model.outputs.logits == kNoOutput) fail(file->name(), " cannot draft: it gives embeddings");
  ScheduleOptions& schedule = options.schedule;
  schedule.context = std::min({schedule.context, model.trained_context, kMostContext});
  schedule.kv_tokens =
      round_up(schedule.context + kTileKeys, kTileKeys) * std::min(schedule.sequences, 2);
  // A recurrent model goes back from a wrong guess through a checkpoint.
  if (!model.graph.states.empty()) schedule.cached_prompts = 4 * std::min(schedule.sequences, 4);
  LoadedModel loaded = load_program(std::move(model), options);
  loaded.reserved.checkpoint_gap = 1;
  return std::make_unique<ModelDrafter>(std::move(file), std::move(loaded), vocabulary,
                                        schedule.sequences);
}

}  // namespace isobit
