#include "store/progress.h"

#include <fmt/core.h>
#include <unistd.h>

#include <algorithm>
#include <utility>

#include "base/log.h"

namespace isobit::store {

std::string format_size(uint64_t bytes) {
  if (bytes >= 1'000'000'000) return fmt::format("{:.2f} GB", bytes / 1e9);
  if (bytes >= 1'000'000) return fmt::format("{:.1f} MB", bytes / 1e6);
  return fmt::format("{:.1f} kB", bytes / 1e3);
}

Progress::Progress(std::string job, uint64_t total_bytes)
    : job_(std::move(job)), total_(total_bytes) {}

void Progress::show(uint64_t done_bytes) {
  static const bool on_terminal = isatty(STDERR_FILENO) != 0;
  const bool first = !std::exchange(started_, true);
  if (first) {
    log_line(job_, " (", format_size(total_), ")");
    reported_ = done_bytes;
    since_report_ = {};
  }
  const double seconds = since_report_.seconds();
  if (on_terminal ? bar_shown_ && seconds < 0.2 : seconds < 15) return;

  const uint64_t percent =
      std::min<uint64_t>(100, done_bytes * 100 / std::max<uint64_t>(total_, 1));
  std::string status = fmt::format("{:3}% of {}", percent, format_size(total_));
  if (done_bytes > reported_) {
    status +=
        fmt::format(", {}/s", format_size((done_bytes - reported_) / std::max(seconds, 1e-3)));
  }
  if (on_terminal) {
    const std::string bar =
        fmt::format("\r[{:25}] {}\033[K", std::string(percent / 4, '='), status);
    std::fputs(bar.c_str(), stderr);
    bar_shown_ = true;
  } else {
    log_line(job_, ": ", status);
  }
  reported_ = done_bytes;
  since_report_ = {};
}

void Progress::erase_bar() {
  if (std::exchange(bar_shown_, false)) std::fputs("\r\033[K", stderr);
}

}  // namespace isobit::store
