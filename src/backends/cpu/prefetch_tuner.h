#pragma once

#include <array>
#include <cstdint>

#include "backends/cpu/activations.h"

namespace isobit::cpu {

// Finds the fastest way to prefetch for a job that is done again and again. What suits Zen 3 costs
// Zen 4 a third of its speed, and formats differ too, so it is measured. No result depends on it.
class PrefetchTuner {
 public:
  Prefetch choose() const;
  // The time that the job took with that choice.
  void record(double seconds);

 private:
  bool in_trial() const;

  uint64_t jobs_ = 0;
  std::array<double, kPrefetchWays> trial_seconds_{};
  std::array<double, kPrefetchWays> recent_wins_{};
};

}  // namespace isobit::cpu
