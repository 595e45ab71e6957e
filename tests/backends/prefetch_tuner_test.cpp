#include "backends/cpu/prefetch_tuner.h"

#include "support/testing.h"

namespace isobit::test {
namespace {

using cpu::Prefetch;

// The share of jobs that took `fast`. Every seventh job is interrupted.
double share_of(cpu::PrefetchTuner& tuner, Prefetch fast, int jobs) {
  int chosen = 0;
  for (int job = 0; job < jobs; ++job) {
    const bool right = tuner.choose() == fast;
    chosen += right ? 1 : 0;
    tuner.record((right ? 1.0 : 1.2) + (job % 7 == 0 ? 50 : 0));
  }
  return static_cast<double>(chosen) / jobs;
}

TEST(PrefetchTuner, SettlesOnTheFastestWayAndFollowsAChange) {
  cpu::PrefetchTuner tuner;
  for (const Prefetch fast : {Prefetch::window, Prefetch::none, Prefetch::far, Prefetch::near}) {
    EXPECT_LT(share_of(tuner, fast, 12), 0.5);
    share_of(tuner, fast, 3000);
    EXPECT_GT(share_of(tuner, fast, 3000), 0.8);
  }
}

}  // namespace
}  // namespace isobit::test
