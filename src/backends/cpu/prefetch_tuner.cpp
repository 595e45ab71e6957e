#include "backends/cpu/prefetch_tuner.h"

#include <algorithm>

namespace isobit::cpu {

// A trial takes each way in turn. Neighbouring jobs meet the same load on the machine, and counting
// wins keeps one interrupted job from deciding.
bool PrefetchTuner::in_trial() const {
  constexpr uint64_t kFirstTrials = 3;
  constexpr uint64_t kTrialPeriod = 23;
  const uint64_t round = jobs_ / kPrefetchWays;
  return round < kFirstTrials || round % kTrialPeriod == 0;
}

Prefetch PrefetchTuner::choose() const {
  // Each trial starts with another way, since a layer's matrices come in a fixed order.
  if (in_trial()) return static_cast<Prefetch>((jobs_ + jobs_ / kPrefetchWays) % kPrefetchWays);
  return static_cast<Prefetch>(std::ranges::max_element(recent_wins_) - recent_wins_.begin());
}

void PrefetchTuner::record(double seconds) {
  if (in_trial()) {
    trial_seconds_[static_cast<int>(choose())] = seconds;
    if ((jobs_ + 1) % kPrefetchWays == 0) {
      for (double& wins : recent_wins_) wins *= 0.875;
      ++recent_wins_[std::ranges::min_element(trial_seconds_) - trial_seconds_.begin()];
    }
  }
  ++jobs_;
}

}  // namespace isobit::cpu
