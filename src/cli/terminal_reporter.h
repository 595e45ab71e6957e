#pragma once

#include "base/stopwatch.h"
#include "store/progress.h"

namespace isobit::cli {

// Reports on stderr: a line that names each job, then a bar on a terminal, or else a line now and
// then.
class TerminalReporter : public store::Reporter {
 public:
  void note(const std::string& message) override;
  void advance(const store::Job& job, uint64_t done_bytes) override;
  void end() noexcept override;

 private:
  void erase_bar();

  bool started_ = false;
  bool bar_shown_ = false;
  Stopwatch since_report_;
  uint64_t reported_ = 0;
};

}  // namespace isobit::cli
