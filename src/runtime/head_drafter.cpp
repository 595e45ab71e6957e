#include <algorithm>
#include <deque>

#include "base/fail.h"
#include "runtime/drafters.h"
#include "runtime/loading.h"

namespace isobit {
namespace {

// The head attends to what it has observed, and starts over when that is this much.
constexpr int kContext = 2048;
// Each costs a row of the model's last layer and one of the head, so it does not see a whole
// prompt.
constexpr int kObservedPromptRows = 31;
constexpr int kMostUnread = kObservedPromptRows + kMostGuesses + 1;
constexpr int kMostJobs = 8;

// The head's row for position p reads the model's hidden state there and token p + 1, and gives the
// logits of token p + 2. For further guesses it reads its own hidden state.
class HeadDrafter final : public Drafter {
 public:
  HeadDrafter(std::shared_ptr<const gguf::File> file, Weight embeddings, LoadedModel loaded,
              int slots)
      : file_(std::move(file)),
        embeddings_(std::move(embeddings)),
        program_(std::move(loaded.placed.program)),
        outputs_(loaded.traits.outputs),
        sampler_(loaded.traits.vocabulary),
        slots_(slots) {
    for (Slot& slot : slots_) slot.id = program_->sequences().open();
  }

  int observed_prompt_rows() const override { return kObservedPromptRows; }

  void begin(const Sequence& sequence) override {
    Slot& slot = slots_[sequence.slot];
    slot = {.id = slot.id};
    cut_back(slot, 0);
  }

  void observe(const Sequence& sequence, int position, std::span<const float> hidden) override {
    Slot& slot = slots_[sequence.slot];
    // Rows come again when a sequence is recomputed.
    if (position < slot.observed_end) return;
    if (position > slot.observed_end) slot.unread.clear();
    if (slot.unread.size() == kMostUnread) slot.unread.pop_front();
    slot.unread.emplace_back(hidden.begin(), hidden.end());
    slot.observed_end = position + 1;
  }

  void estimate(const Sequence& sequence, std::span<float> chances) override {
    Slot& slot = slots_[sequence.slot];
    slot.rate.fade();
    std::ranges::fill(chances, slot.unread.empty() ? 0 : slot.rate.chance());
  }

  void guess(std::span<DraftJob> jobs) override {
    jobs = jobs.first(std::min<size_t>(jobs.size(), kMostJobs));
    make_room(jobs);
    while (guess_one_more(jobs)) {
    }
    for (const DraftJob& job : jobs) {
      Slot& slot = slots_[job.sequence->slot];
      cut_back(slot, slot.length - (job.count - 1));
      slot.unread.clear();
    }
  }

  void learn(const Sequence& sequence, int guessed, int accepted) override {
    slots_[sequence.slot].rate.add_run(guessed, accepted);
  }

 private:
  struct Slot {
    SequenceId id = 0;
    int length = 0;
    std::deque<std::vector<float>> unread;  // hidden states, up to position observed_end
    int observed_end = 0;
    HitRate rate;
    std::vector<Token> text;  // with the guesses so far
    std::vector<Adjustment> adjustments;
  };

  void cut_back(Slot& slot, int length) {
    slot.length = program_->sequences().commit(slot.id, length);
  }

  void make_room(std::span<DraftJob> jobs) {
    SequenceStore& store = program_->sequences();
    int pages = 0;
    for (const DraftJob& job : jobs) {
      Slot& slot = slots_[job.sequence->slot];
      slot.text = job.sequence->tokens;
      const int rows = static_cast<int>(slot.unread.size()) + job.count;
      if (slot.length + rows > kContext) cut_back(slot, 0);
      pages += store.pages_to_add(slot.id, rows);
    }
    if (pages <= store.free_pages()) return;
    for (Slot& slot : slots_) cut_back(slot, 0);
  }

  void add_rows(Slot& slot, const Request& request) {
    const size_t width = embeddings_.columns;
    const auto tokens = std::span(slot.text).last(slot.unread.size());
    for (size_t i = 0; i < tokens.size(); ++i) {
      batch_.rows.push_back({tokens[i], slot.length++, slot.id, false});
      input_.resize(input_.size() + width);
      decode_row(embeddings_.type, embeddings_.row(tokens[i]), std::span(input_).last(width));
      input_.insert(input_.end(), slot.unread[i].begin(), slot.unread[i].end());
    }
    batch_.wanted.push_back(batch_.count(RowSet::all) - 1);
    batch_.draws.push_back(
        prepare_draw(request.sampling, slot.text, request.prompt.size(), slot.adjustments));
  }

  bool guess_one_more(std::span<DraftJob> jobs) {
    batch_.rows.clear();
    batch_.wanted.clear();
    batch_.draws.clear();
    input_.clear();
    const auto wants_more = [](const DraftJob& job) { return std::ssize(job.guesses) < job.count; };
    for (const DraftJob& job : jobs) {
      if (wants_more(job)) add_rows(slots_[job.sequence->slot], job.sequence->request);
    }
    if (batch_.rows.empty()) return false;
    batch_.inputs = {input_};
    program_->run(batch_);

    int row = 0;
    for (DraftJob& job : jobs) {
      if (!wants_more(job)) continue;
      Slot& slot = slots_[job.sequence->slot];
      job.guesses.push_back(draw(row));
      slot.text.push_back(job.guesses.back());
      if (wants_more(job)) {
        const std::span<const float> hidden = program_->output(outputs_.hidden, row);
        slot.unread = {{hidden.begin(), hidden.end()}};
      }
      ++row;
    }
    return true;
  }

  Token draw(int row) {
    if (const auto drawn = program_->drawn(row); drawn && !batch_.draws[row].cuts.any())
      return drawn->token;
    const std::span<const float> logits = program_->output(outputs_.logits, row);
    try {
      return sampler_.draw(logits, batch_.draws[row]);
    } catch (const Error&) {
      // A damaged head only guesses badly.
      return 0;
    }
  }

  std::shared_ptr<const gguf::File> file_;
  Weight embeddings_;
  std::unique_ptr<Program> program_;
  Outputs outputs_;
  Sampler sampler_;
  std::vector<Slot> slots_;
  Batch batch_;
  std::vector<float> input_;
};

}  // namespace

std::unique_ptr<Drafter> make_head_drafter(std::shared_ptr<const gguf::File> file,
                                           const Model& model, EngineOptions options) {
  DraftHead head = load_draft_head(*file);
  const int width = model.width_of(model.outputs.hidden);
  if (head.embeddings.columns != width || head.model.vocabulary != model.vocabulary) {
    fail(file->name(), " holds the head of another model: expected a width of ", width, " and ",
         model.vocabulary, " tokens, found ", head.embeddings.columns, " and ",
         head.model.vocabulary);
  }
  ScheduleOptions& schedule = options.schedule;
  schedule.chunk = kMostJobs * kMostUnread;
  schedule.context = kContext;
  schedule.kv_tokens = kContext * std::min(schedule.sequences, kMostJobs);
  return std::make_unique<HeadDrafter>(std::move(file), head.embeddings,
                                       load_program(std::move(head.model), options),
                                       schedule.sequences);
}

}  // namespace isobit
