#include "backends/placement/pipeline.h"

#include <algorithm>
#include <numeric>

namespace isobit {
namespace {

// All parts get the same calls in the same order, so they agree on every sequence's id.
class Pipeline final : public Program, private SequenceStore {
 public:
  struct Stage {
    std::unique_ptr<Program> program;
    std::vector<GraphPart::Source> sources;
    std::vector<std::vector<float>> inputs;
  };

  explicit Pipeline(std::vector<Stage> stages) : stages_(std::move(stages)) {}

  SequenceStore& sequences() override { return *this; }

  void run(const Batch& batch) override {
    batch_ = {batch.rows, std::vector<int>(batch.rows.size()), batch.inputs};
    std::iota(batch_.wanted.begin(), batch_.wanted.end(), 0);
    stages_.front().program->run(batch_);
    for (Stage& stage : std::span(stages_).subspan(1)) {
      if (&stage == &stages_.back()) batch_ = batch;
      gather_inputs(stage);
      stage.program->run(batch_);
    }
  }

  std::span<const float> output(int index, int wanted_row) override {
    return last().output(index, wanted_row);
  }
  std::optional<HashedDraw> drawn(int wanted_row) const override {
    return last().drawn(wanted_row);
  }
  std::vector<Logprobs> logprobs(std::span<const ChosenToken> rows, int top_count) override {
    return last().logprobs(rows, top_count);
  }

 private:
  Program& last() const { return *stages_.back().program; }

  void gather_inputs(Stage& stage) {
    batch_.inputs.clear();
    stage.inputs.resize(stage.sources.size());
    for (const auto [part, output] : stage.sources) {
      std::vector<float>& rows = stage.inputs[batch_.inputs.size()];
      rows.clear();
      for (int row = 0; row < batch_.count(RowSet::all); ++row) {
        const std::span<const float> values = stages_[part].program->output(output, row);
        rows.insert(rows.end(), values.begin(), values.end());
      }
      batch_.inputs.emplace_back(rows);
    }
  }

  SequenceId open() override {
    SequenceId opened = 0;
    for (const Stage& stage : stages_) opened = stage.program->sequences().open();
    return opened;
  }
  void close(SequenceId sequence) override {
    for (const Stage& stage : stages_) stage.program->sequences().close(sequence);
  }
  SequenceId fork(SequenceId source) override {
    SequenceId forked = 0;
    for (const Stage& stage : stages_) forked = stage.program->sequences().fork(source);
    return forked;
  }
  int commit(SequenceId sequence, int length) override {
    // Twice, since a part that keeps nothing makes those before it forget too.
    for (int pass = 0; pass < 2; ++pass) {
      for (const Stage& stage : stages_)
        length = stage.program->sequences().commit(sequence, length);
    }
    return length;
  }
  bool can_keep(SequenceId sequence, int length) const override {
    return std::ranges::all_of(stages_, [&](const Stage& stage) {
      return stage.program->sequences().can_keep(sequence, length);
    });
  }
  int free_pages() const override { return last().sequences().free_pages(); }
  int pages_to_add(SequenceId sequence, int rows) const override {
    return last().sequences().pages_to_add(sequence, rows);
  }

  std::vector<Stage> stages_;
  Batch batch_;
};

}  // namespace

Limits limits_of_part(Limits limits, size_t index, size_t count) {
  if (index + 1 < count) limits.wanted_rows = limits.rows;
  return limits;
}

std::unique_ptr<Program> load_pipeline(std::vector<GraphPart> parts,
                                       std::span<const Backend* const> backends,
                                       const FunctionOptions& function, const Limits& limits) {
  std::vector<Pipeline::Stage> stages;
  stages.reserve(parts.size());
  for (size_t index = 0; index < parts.size(); ++index) {
    stages.push_back({backends[index]->load(std::move(parts[index].graph), function,
                                            limits_of_part(limits, index, parts.size())),
                      std::move(parts[index].sources)});
  }
  if (stages.size() == 1) return std::move(stages[0].program);
  return std::make_unique<Pipeline>(std::move(stages));
}

}  // namespace isobit
