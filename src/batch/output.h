#pragma once

#include <optional>
#include <string>
#include <string_view>

#include "base/descriptor.h"
#include "base/stopwatch.h"
#include "batch/lines.h"

namespace isobit::batch {

// The rows so far, which are all of a job's state. It reports progress on stderr.
class Output {
 public:
  // The path "-" is standard output. A file is locked, and not yet changed. `total` is the number
  // of requests, if known.
  Output(const std::string& path, std::optional<uint64_t> total);

  // Takes from `lines` those that have their rows, and returns the next. A row that was cut short
  // is dropped. Throws, changing nothing, if the file holds anything else.
  std::optional<Line> resume(const std::string& setup, LineReader& lines);
  void add(std::string row);
  void finish();

 private:
  std::string status() const;

  std::string name_;
  Descriptor file_;
  bool is_file_ = false;
  std::optional<uint64_t> total_;
  uint64_t rows_ = 0;
  uint64_t errors_ = 0;
  uint64_t kept_ = 0;
  Stopwatch since_start_;
  Stopwatch since_report_;
};

}  // namespace isobit::batch
