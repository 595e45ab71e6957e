#pragma once

#include <memory>
#include <optional>
#include <vector>

#include "serving/cancellation.h"
#include "serving/job.h"
#include "serving/model.h"

namespace isobit::serving {

class Channel;

inline constexpr int kMaxJobs = 2048;  // in one request
inline constexpr int kMaxTopLogprobs = 100;

// One request's jobs, which run on the model's thread and are read on the caller's. Destroying it
// cancels what is unfinished.
class Jobs {
 public:
  // Checks and queues them. Throws before any work: PromptTooLong, a Failure if the model is busy
  // or unavailable, or an Error for anything else that is wrong with a job.
  Jobs(Lease model, std::vector<Job> jobs, Cancellation cancellation = {});
  Jobs(const Jobs&) = delete;
  Jobs& operator=(const Jobs&) = delete;
  ~Jobs();

  size_t size() const { return outcomes_.size(); }
  // With `max_tokens` cut to what the job's own context leaves.
  const Job& job(size_t index) const;

  // Waits for the next event of any job. Nothing once all are done. Throws a Failure if a job
  // failed or was cancelled, so no outcome has either finish reason.
  std::optional<Event> next();
  // Waits until all are done, with no wake-up for each token. Throws as next() does.
  const std::vector<Outcome>& wait();

  // Complete once the job is done.
  const Outcome& outcome(size_t index) const { return outcomes_[index]; }
  // Of a job that is done. It waits for the weights' hash.
  Json receipt(size_t index) const;

 private:
  std::optional<Event> read(bool wants_outputs);

  Lease model_;
  std::shared_ptr<Channel> channel_;
  std::vector<Outcome> outcomes_;
  size_t unfinished_;
};

}  // namespace isobit::serving
