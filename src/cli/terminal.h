#pragma once

// The standard streams and Ctrl-C.

#include <csignal>
#include <string>
#include <string_view>

#include "base/visible_text.h"

namespace isobit::cli {

// Makes a closed or broken stream fail a write, where it would kill the program or hand its
// descriptor to the next file opened.
void guard_standard_streams();

// Writes to stdout at once, or throws.
void print(std::string_view text);

// As print, but a model's text cannot drive a terminal.
void print_reply(std::string_view text);

// The message as one line on stderr.
void report_error(std::string_view message);

// A number with `decimals` digits after the point.
std::string fixed(double value, int decimals);

// While one exists, Ctrl-C, or another signal, sets a flag and does not end the program.
class InterruptCatcher {
 public:
  explicit InterruptCatcher(int signal = SIGINT);
  InterruptCatcher(const InterruptCatcher&) = delete;
  InterruptCatcher& operator=(const InterruptCatcher&) = delete;
  ~InterruptCatcher();

  static bool caught();
  static void forget();
  // Dying of the signal tells a calling script to stop too.
  static void die_if_caught();

 private:
  int signal_;
  struct sigaction previous_ {};
};

}  // namespace isobit::cli
