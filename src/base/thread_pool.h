#pragma once

#include <atomic>
#include <thread>
#include <vector>

namespace isobit {

// Shares out numbered items among its threads, of which the caller is one.
class ThreadPool {
 public:
  explicit ThreadPool(int threads);
  ThreadPool(const ThreadPool&) = delete;
  ThreadPool& operator=(const ThreadPool&) = delete;
  ~ThreadPool();

  int size() const { return static_cast<int>(workers_.size()) + 1; }

  // Calls work(item, thread) for each item below `count`, and waits. `work` must not throw.
  template <class Work>
  void for_each(int count, const Work& work) {
    run({count, &work, [](const void* erased, int item, int thread) {
           (*static_cast<const Work*>(erased))(item, thread);
         }});
  }

 private:
  struct Job {
    int count;
    const void* work;
    void (*call)(const void* work, int item, int thread);
  };

  void run(const Job& job);
  void take_items(int thread);
  void serve(int thread);
  void stop();

  // A thread reads `job_` only while it holds an item, so a late thread never delays a job.
  Job job_{};
  alignas(64) std::atomic<int> unclaimed_ = 0;
  alignas(64) std::atomic<int> unfinished_ = 0;
  alignas(64) std::atomic<int> jobs_posted_ = 0;
  std::atomic<bool> stopping_ = false;
  std::vector<std::thread> workers_;
};

}  // namespace isobit
