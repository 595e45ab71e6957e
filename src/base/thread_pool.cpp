#include "base/thread_pool.h"

#include <system_error>

#include "base/fail.h"
#include "base/float_mode.h"

namespace isobit {
namespace {

// Jobs come microseconds apart, sooner than a sleeping thread wakes. So spin, then yield in case
// there are more threads than cores. Returns false after a millisecond or so.
template <class Condition>
bool wait_briefly(const Condition& condition) {
  constexpr int kSpins = 500;
  constexpr int kYields = 4000;
  for (int attempt = 0; attempt < kSpins + kYields; ++attempt) {
    if (condition()) return true;
    if (attempt >= kSpins) std::this_thread::yield();
#ifdef __x86_64__
    __builtin_ia32_pause();
#endif
  }
  return false;
}

}  // namespace

ThreadPool::ThreadPool(int threads) {
  try {
    for (int thread = 1; thread < threads; ++thread) {
      workers_.emplace_back([this, thread] { serve(thread); });
    }
  } catch (const std::system_error& error) {
    stop();
    fail("cannot start ", threads, " threads: ", error.what());
  }
}

ThreadPool::~ThreadPool() { stop(); }

void ThreadPool::stop() {
  stopping_ = true;
  ++jobs_posted_;
  jobs_posted_.notify_all();
  for (std::thread& worker : workers_) worker.join();
}

void ThreadPool::run(const Job& job) {
  if (job.count <= 1 || workers_.empty()) {
    for (int item = 0; item < job.count; ++item) job.call(job.work, item, 0);
    return;
  }
  job_ = job;
  unfinished_ = job.count;
  unclaimed_ = job.count;
  ++jobs_posted_;
  jobs_posted_.notify_all();
  take_items(0);
  while (!wait_briefly([this] { return unfinished_ == 0; })) {
  }
}

void ThreadPool::take_items(int thread) {
  for (int left = unclaimed_; left > 0; left = unclaimed_) {
    if (!unclaimed_.compare_exchange_weak(left, left - 1)) continue;
    job_.call(job_.work, job_.count - left, thread);
    --unfinished_;
  }
}

void ThreadPool::serve(int thread) {
  const StandardFloatMode float_mode;
  for (int seen = jobs_posted_; !stopping_; seen = jobs_posted_) {
    take_items(thread);
    if (!wait_briefly([&] { return jobs_posted_ != seen; })) jobs_posted_.wait(seen);
  }
}

}  // namespace isobit
