#pragma once

#include <chrono>
#include <string>
#include <utility>
#include <vector>

namespace isobit::server {

using Deadline = std::chrono::steady_clock::time_point;

Deadline deadline_in(std::chrono::duration<double> time);
// For poll() and the like.
int milliseconds_until(Deadline deadline);

// Owns a file descriptor.
class Descriptor {
 public:
  // Throws, naming `what` and errno, if `number` is negative.
  Descriptor(int number, std::string_view what);
  Descriptor(Descriptor&& other) noexcept : number_(std::exchange(other.number_, -1)) {}
  Descriptor& operator=(Descriptor&& other) noexcept;
  ~Descriptor();

  int number() const { return number_; }

 private:
  int number_;
};

// A flag that poll() can wait for.
class PollableFlag {
 public:
  PollableFlag();

  // Safe in a signal handler.
  void raise() const;
  void lower() const;
  bool is_raised() const;
  int number() const { return event_.number(); }

 private:
  Descriptor event_;
};

struct Listeners {
  std::vector<Descriptor> sockets;  // they do not block
  std::string url;
  bool are_loopback = true;
};

// On each address of `host` that this machine has. Port 0 takes a free one.
Listeners listen_on(const std::string& host, int port);

}  // namespace isobit::server
