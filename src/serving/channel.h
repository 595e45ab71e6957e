#pragma once

#include <atomic>
#include <condition_variable>
#include <deque>
#include <memory>
#include <mutex>
#include <optional>
#include <utility>
#include <vector>

#include "base/stopwatch.h"
#include "fidelity/logit_dump.h"
#include "serving/cancellation.h"
#include "serving/failure.h"
#include "serving/job.h"

namespace isobit::serving {

struct Message {
  Event event;
  std::unique_ptr<Outcome> outcome;  // as it stands, with any event but an output
};

// Carries one request's jobs to the model's thread, and their events back. Posting never waits for
// the reader: one that falls too far behind is cancelled.
class Channel {
 public:
  static constexpr size_t kMaxUnread = 1 << 16;

  Channel(std::vector<Job> all_jobs, std::vector<LogitDump> all_dumps, Cancellation client)
      : jobs(std::move(all_jobs)), dumps(std::move(all_dumps)), client_(std::move(client)) {}

  const std::vector<Job> jobs;
  const std::vector<LogitDump> dumps;  // one for each job, or none
  const Stopwatch age;
  std::atomic<bool> wants_outputs = true;
  std::atomic<bool> abandoned = false;
  // These two are the model's thread's.
  size_t started = 0;
  size_t ended = 0;

  bool cancelled() const { return abandoned || client_.cancelled(); }

  // Empties `messages`, with one wake-up for them all.
  void post(std::vector<Message>& messages);
  // The reader gets it after the messages so far, and nothing after it.
  void post(const Failure& failure);
  // Waits for the next message, or throws the failure.
  Message take();

 private:
  Cancellation client_;
  std::mutex mutex_;
  std::condition_variable posted_;
  std::deque<Message> messages_;
  std::optional<std::pair<Failure::Kind, std::string>> failure_;
};

}  // namespace isobit::serving
