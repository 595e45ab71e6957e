#pragma once

#include <optional>
#include <string>
#include <string_view>

#include "base/stopwatch.h"
#include "batch/lines.h"
#include "batch/output_rows.h"

namespace isobit::batch {

// The rows so far, which are all of a job's state. It reports progress on stderr.
class Output {
 public:
  // The path "-" is standard output. A file is locked, and not yet changed. `total` is the number
  // of requests, if known.
  Output(const std::string& path, std::optional<uint64_t> total, bool force);

  // That of the rows so far. Empty if there are none.
  const std::string& earlier_setup() const { return earlier_setup_; }

  // Takes from `lines` those that have their rows, and returns the next. A row that was cut short
  // is dropped. If the file holds anything else, `force` drops that too; without it this throws,
  // changing nothing.
  std::optional<Line> resume(const std::string& setup, LineReader& lines);
  void add(const std::string& row);
  // Returns whether any row is an answer.
  bool finish();

 private:
  [[noreturn]] void refuse(std::string_view why, std::string_view where) const;
  std::string status() const;

  OutputRows file_;
  std::optional<uint64_t> total_;
  bool force_;
  std::string earlier_setup_;
  uint64_t rows_ = 0;
  uint64_t errors_ = 0;
  uint64_t kept_ = 0;
  Stopwatch since_start_;
  Stopwatch since_report_;
};

}  // namespace isobit::batch
