#pragma once

#include <cstdint>
#include <string>

#include "base/stopwatch.h"

namespace isobit::store {

// Such as "269.1 MB".
std::string format_size(uint64_t bytes);

// Reports a long job on stderr, from the first show() on: a line that names it, then a bar on a
// terminal, or else a line now and then.
class Progress {
 public:
  Progress(std::string job, uint64_t total_bytes);
  Progress(const Progress&) = delete;
  Progress& operator=(const Progress&) = delete;
  ~Progress() { erase_bar(); }

  void show(uint64_t done_bytes);
  // Makes way for a message.
  void erase_bar();

 private:
  std::string job_;
  uint64_t total_;
  bool started_ = false;
  bool bar_shown_ = false;
  Stopwatch since_report_;
  uint64_t reported_ = 0;
};

}  // namespace isobit::store
