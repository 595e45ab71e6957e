#pragma once

#include <cstdint>
#include <string>

namespace isobit::store {

// Such as "269.1 MB".
std::string format_size(uint64_t bytes);

struct Job {
  std::string description;  // such as "downloading model.gguf"
  uint64_t total_bytes;
};

// Hears what the store is doing, on the thread that called it. By default it ignores everything.
// To cancel, throw from note() or advance(): the store stays sound, and a download can resume.
class Reporter {
 public:
  virtual ~Reporter() = default;

  virtual void note(const std::string& /*message*/) {}
  // Called often. One job ends before the next advances.
  virtual void advance(const Job& /*job*/, uint64_t /*done_bytes*/) {}
  // The job is over, done or not.
  virtual void end() noexcept {}
};

// Tells a reporter of one job.
class Progress {
 public:
  Progress(Reporter& reporter, std::string description, uint64_t total_bytes);
  Progress(const Progress&) = delete;
  Progress& operator=(const Progress&) = delete;
  ~Progress() { reporter_.end(); }

  void reach(uint64_t done_bytes) { reporter_.advance(job_, done_ = done_bytes); }
  void add(uint64_t bytes) { reach(done_ + bytes); }

 private:
  Reporter& reporter_;
  Job job_;
  uint64_t done_ = 0;
};

}  // namespace isobit::store
