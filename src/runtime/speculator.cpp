#include "runtime/speculator.h"

#include <algorithm>
#include <utility>

namespace isobit {
namespace {

// Estimates are rough, so a gain smaller than this is not pursued.
constexpr double kLeastGain = 1.03;

}  // namespace

Speculator::Speculator(std::unique_ptr<Drafter> drafter, const DraftOptions& options,
                       const Costs& costs)
    : drafter_(std::move(drafter)),
      most_(options.most),
      adaptive_(options.adaptive),
      recomputes_(costs.recomputes),
      step_costs_(costs.row) {}

size_t Speculator::worth_checking(int rows, int drawing) const {
  double tokens = drawing;
  double best_rate = kLeastGain * tokens / step_costs_.of(rows);
  size_t best = 0;
  int deepest = 0;
  for (size_t count = 1; count <= candidates_.size(); ++count) {
    rows += recomputes_ ? 2 : 1;
    if (rows > StepCosts::kMostRows) break;
    tokens += candidates_[count - 1].chance;
    deepest = std::max(deepest, candidates_[count - 1].depth);
    const double rate = tokens / (step_costs_.of(rows) + guess_cost_ * deepest);
    if (rate <= best_rate) continue;
    best_rate = rate;
    best = count;
  }
  return best;
}

void Speculator::fill(std::vector<DraftJob>& jobs, int rows, int drawing, int spare_rows) {
  candidates_.clear();
  for (int job = 0; job < std::ssize(jobs); ++job) {
    float chances[kMostGuesses];
    const int most = std::exchange(jobs[job].count, 0);
    drafter_->estimate(*jobs[job].sequence, std::span(chances, most));
    float chance = 1;
    for (int depth = 1; depth <= most && chances[depth - 1] > 0; ++depth) {
      candidates_.push_back({chance *= chances[depth - 1], job, depth});
    }
  }
  std::sort(candidates_.begin(), candidates_.end(), [](const Candidate& a, const Candidate& b) {
    return a.chance != b.chance ? a.chance > b.chance : a.depth < b.depth;
  });
  candidates_.resize(std::min<size_t>(candidates_.size(), spare_rows));
  if (adaptive_) candidates_.resize(worth_checking(rows, drawing));

  int deepest = 0;
  for (const Candidate& candidate : candidates_) {
    deepest = std::max(deepest, ++jobs[candidate.job].count);
  }
  std::erase_if(jobs, [](const DraftJob& job) { return job.count == 0; });
  if (jobs.empty()) {
    // So that one slow draft does not end drafting for good.
    guess_cost_ *= 0.998;
    return;
  }
  const Stopwatch clock;
  drafter_->guess(jobs);
  if (const double unit = step_costs_.one_row_seconds(); unit > 0) {
    // A draft model's first guess also reads the prompt.
    guess_cost_ += 0.25 * (std::min(clock.seconds() / deepest / unit, 1.0) - guess_cost_);
  }
}

}  // namespace isobit
