#include "serving/worker.h"

#include <algorithm>
#include <utility>

#include "base/log.h"

namespace isobit::serving {

Worker::Worker(const ModelFile& file, const ModelOptions& options, Counters& counters)
    : tokenizer_(&file.tokenizer()), options_(&options), counters_(&counters) {
  std::promise<void> promise;
  std::future<void> loaded = promise.get_future();
  thread_ = std::thread(&Worker::live, this, std::cref(file), std::move(promise));
  loaded.wait();
  if (const std::lock_guard lock(mutex_); !failure_) return;
  thread_.join();
  fail(failure_.value_or(""));
}

Worker::~Worker() {
  {
    const std::lock_guard lock(mutex_);
    stopping_ = true;
  }
  arrived_.notify_one();
  thread_.join();
}

void Worker::submit(std::shared_ptr<Channel> channel) {
  {
    const std::lock_guard lock(mutex_);
    if (failure_) throw Failure(Failure::Kind::unavailable, *failure_);
    if (requests_ - options_->engine.schedule.sequences >= options_->queue) {
      ++counters_->requests_turned_away;
      throw Failure(Failure::Kind::busy, concat("the model is busy with ", requests_,
                                                " requests, and its queue is full"));
    }
    ++requests_;
    jobs_ += static_cast<int>(channel->jobs.size());
    arrivals_.push_back(std::move(channel));
  }
  arrived_.notify_one();
}

Load Worker::load() {
  const std::lock_guard lock(mutex_);
  Load now = load_;
  now.running = std::min(now.running, jobs_);
  now.waiting = jobs_ - now.running;
  return now;
}

std::optional<std::string> Worker::fault(std::chrono::duration<double> longest_step) {
  const std::lock_guard lock(mutex_);
  if (failure_ || !step_began_ || Clock::now() - *step_began_ <= longest_step) return failure_;
  return concat("the engine has stalled: one step has taken over ", longest_step.count(), " s");
}

// The engine is made and destroyed here too, since a GPU's runtime keeps state for each thread.
void Worker::live(const ModelFile& file, std::promise<void> loaded) {
  std::unique_ptr<Engine> engine;
  try {
    engine = std::make_unique<Engine>(file.file(), options_->engine);
    info_ = engine->info();
  } catch (const std::exception& error) {
    failure_ = error.what();
    return loaded.set_value();
  }
  loaded.set_value();
  try {
    work(*engine);
  } catch (const std::exception& error) {
    log_line(file.name(), ": ", error.what());
    give_up(error);
  }
  running_.clear();
}

void Worker::work(Engine& engine) {
  // Stepping until the engine says that it is idle also brings out a device error at once.
  for (bool stepped = false; take_arrivals(!stepped);) {
    drop_cancelled();
    advance_jobs(engine);
    if (!running_.empty()) ++counters_->steps;
    counters_->jobs_in_steps += running_.size();
    stepped = engine.step();
  }
}

bool Worker::take_arrivals(bool wait) {
  std::unique_lock lock(mutex_);
  step_began_.reset();
  if (wait) arrived_.wait(lock, [this] { return stopping_ || jobs_ > 0; });
  step_began_ = Clock::now();
  waiting_.insert(waiting_.end(), arrivals_.begin(), arrivals_.end());
  arrivals_.clear();
  return !stopping_;
}

void Worker::drop_cancelled() {
  std::erase_if(waiting_, [this](const std::shared_ptr<Channel>& channel) {
    if (!channel->cancelled()) return false;
    const size_t unstarted = channel->jobs.size() - channel->started;
    counters_->jobs_cancelled += unstarted;
    end_jobs(*channel, unstarted);
    channel->post(Failure(Failure::Kind::cancelled, "the request was cancelled"));
    return true;
  });
}

// A job is counted, and its place freed, before its reader hears that it has ended.
void Worker::advance_jobs(Engine& engine) {
  const auto goes_on = [&](RunningJob& job) {
    const bool more = job.advance(engine);
    if (!more) {
      job.count(*counters_);
      end_jobs(job.channel(), 1);
    }
    job.report();
    return more;
  };
  for (auto job = running_.begin(); job != running_.end();) {
    job = goes_on(*job) ? std::next(job) : running_.erase(job);
  }
  while (!waiting_.empty() && std::ssize(running_) < options_->engine.schedule.sequences) {
    const std::shared_ptr<Channel> channel = waiting_.front();
    RunningJob& job = running_.emplace_back(channel, *tokenizer_);
    waiting_.pop_front();
    // Requests take turns, so one with many jobs does not hold up the rest.
    if (channel->started < channel->jobs.size()) waiting_.push_back(channel);
    if (!goes_on(job)) running_.pop_back();
  }
  publish_load(engine);
}

void Worker::end_jobs(Channel& channel, size_t count) {
  channel.ended += count;
  const std::lock_guard lock(mutex_);
  jobs_ -= static_cast<int>(count);
  if (channel.ended == channel.jobs.size()) --requests_;
}

void Worker::publish_load(const Engine& engine) {
  const EngineUsage usage = engine.usage();
  const std::lock_guard lock(mutex_);
  load_ = {.running = static_cast<int>(running_.size()),
           .kv_tokens = usage.kv_tokens,
           .cached_prompts = usage.cached_prompts};
}

void Worker::give_up(const std::exception& error) {
  const Failure failure(Failure::Kind::unavailable, error.what());
  const std::lock_guard lock(mutex_);
  failure_ = error.what();
  counters_->jobs_failed += std::exchange(jobs_, 0);
  for (const RunningJob& job : running_) job.channel().post(failure);
  for (const auto& channel : waiting_) channel->post(failure);
  for (const auto& channel : arrivals_) channel->post(failure);
}

}  // namespace isobit::serving
