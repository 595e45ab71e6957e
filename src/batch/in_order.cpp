#include "batch/in_order.h"

#include <condition_variable>
#include <exception>
#include <map>
#include <mutex>
#include <thread>
#include <vector>

namespace isobit::batch {
namespace {

class Window {
 public:
  Window(const Stages& stages, uint64_t size) : stages_(&stages), size_(size) {}

  void work() {
    try {
      while (const auto taken = take()) put(taken->first, stages_->answer(taken->second, stop_));
    } catch (...) {
      give_up();
    }
  }

  // Call it while handling the error.
  void give_up() {
    const std::lock_guard lock(writing_);
    if (!error_) error_ = std::current_exception();
    stop_.cancel();
    moved_.notify_all();
  }

  void throw_any_error() const {
    if (error_) std::rethrow_exception(error_);
  }

 private:
  std::optional<std::pair<uint64_t, Line>> take() {
    const std::lock_guard one_reader(reading_);
    {
      std::unique_lock lock(writing_);
      moved_.wait(lock, [this] { return error_ || taken_ - written_ < size_; });
      if (error_) return std::nullopt;
    }
    std::optional<Line> line = stages_->read(stop_);
    if (!line) return std::nullopt;
    return std::pair(taken_++, std::move(*line));
  }

  void put(uint64_t place, std::string row) {
    const std::lock_guard lock(writing_);
    waiting_.emplace(place, std::move(row));
    // A row that fails to be written is gone, so none can follow it.
    while (auto next = waiting_.extract(written_)) {
      stages_->write(std::move(next.mapped()));
      ++written_;
    }
    moved_.notify_all();
  }

  const Stages* stages_;
  uint64_t size_;
  serving::Cancellation stop_;
  std::mutex reading_;  // guards the next
  uint64_t taken_ = 0;
  std::mutex writing_;  // guards the rest
  std::condition_variable moved_;
  uint64_t written_ = 0;
  std::map<uint64_t, std::string> waiting_;
  std::exception_ptr error_;
};

}  // namespace

void run_in_order(const Stages& stages, int threads, int window) {
  Window shared(stages, window);
  std::vector<std::thread> workers;
  try {
    while (std::ssize(workers) < threads) workers.emplace_back(&Window::work, &shared);
  } catch (...) {
    shared.give_up();
  }
  for (std::thread& worker : workers) worker.join();
  shared.throw_any_error();
}

}  // namespace isobit::batch
