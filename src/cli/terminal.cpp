#include "cli/terminal.h"

#include <fcntl.h>
#include <unistd.h>

#include <algorithm>
#include <atomic>
#include <cerrno>
#include <iomanip>

#include "base/log.h"

namespace isobit::cli {
namespace {

std::atomic<int> caught_signal = 0;

}  // namespace

void guard_standard_streams() {
  std::signal(SIGPIPE, SIG_IGN);
  std::signal(SIGXFSZ, SIG_IGN);
  for (const int descriptor : {STDIN_FILENO, STDOUT_FILENO, STDERR_FILENO}) {
    // The lowest free descriptor is this one. It reads as empty and refuses writes.
    if (fcntl(descriptor, F_GETFD) < 0) open("/dev/null", O_RDONLY);
  }
}

void print(std::string_view text) {
  while (!text.empty()) {
    const ssize_t written = write(STDOUT_FILENO, text.data(), text.size());
    if (written < 0 && errno != EINTR) fail_errno("cannot write to standard output");
    if (written > 0) text.remove_prefix(written);
  }
}

void print_reply(std::string_view text) {
  static const bool to_terminal = isatty(STDOUT_FILENO) != 0;
  print(to_terminal ? with_visible_controls(text) : text);
}

void report_error(std::string_view message) {
  std::string line(message);
  std::ranges::replace(line, '\n', ' ');
  log_line(line);
}

std::string fixed(double value, int decimals) {
  return concat(std::fixed, std::setprecision(decimals), value);
}

InterruptCatcher::InterruptCatcher(int signal) : signal_(signal) {
  forget();
  // No SA_RESTART, so that a read from the terminal returns.
  struct sigaction action {};
  action.sa_handler = [](int number) { caught_signal = number; };
  sigaction(signal_, &action, &previous_);
}

InterruptCatcher::~InterruptCatcher() { sigaction(signal_, &previous_, nullptr); }

bool InterruptCatcher::caught() { return caught_signal != 0; }

void InterruptCatcher::forget() { caught_signal = 0; }

void InterruptCatcher::die_if_caught() {
  if (!caught()) return;
  // A shell starts background jobs with SIGINT ignored.
  std::signal(caught_signal, SIG_DFL);
  std::raise(caught_signal);
}

}  // namespace isobit::cli
