#pragma once

#include <cstddef>
#include <functional>

namespace isobit {

// Lets a caller stop templating, tokenizing and converting schemas, as when its client has left.
// While one lives, such work on its thread calls `check` every few milliseconds, and ends with
// whatever that throws. That must not be an Error, which such work may catch and reword.
class Interruption {
 public:
  explicit Interruption(std::function<void()> check);
  Interruption(const Interruption&) = delete;
  Interruption& operator=(const Interruption&) = delete;
  ~Interruption();

 private:
  friend void allow_interruption(size_t steps);

  std::function<void()> check_;
  Interruption* outer_;
  size_t steps_ = 0;
};

// For such work to call as it goes, with the bytes or small steps since its last call.
void allow_interruption(size_t steps);

}  // namespace isobit
