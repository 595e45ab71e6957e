#pragma once

#include <cstddef>
#include <cstdint>
#include <memory>

#include "isobit/error.h"

namespace isobit::jinja {

// A template comes with a downloaded model, so what it may consume is bounded.
struct Limits {
  int64_t steps = 50'000'000;
  int64_t memory = 256 << 20;    // bytes held at one time
  int64_t text_size = 32 << 20;  // bytes in one string, and so in the output
  int depth = 1000;              // expressions, blocks and calls under way
};

// One of them was passed, so trying again in another way would only take longer.
class OverLimit : public Error {
 public:
  using Error::Error;
};

// Holds this thread to `limits` while it lives. The functions below throw when one is passed.
class Budget {
 public:
  explicit Budget(const Limits& limits);
  Budget(const Budget&) = delete;
  Budget& operator=(const Budget&) = delete;
  ~Budget();
};

// A step is about the work of evaluating one expression.
void spend(size_t steps = 1);
// For copying, comparing or searching bytes in bulk.
inline void spend_on_bytes(size_t bytes) { spend(1 + bytes / 64); }

void require_text_size(size_t bytes);
void claim_memory(size_t bytes);
void release_memory(size_t bytes) noexcept;

// One level of recursion.
class Nesting {
 public:
  Nesting();
  Nesting(const Nesting&) = delete;
  Nesting& operator=(const Nesting&) = delete;
  ~Nesting();
};

// Whatever a template can make grow uses this allocator, which charges both memory and steps.
template <class T>
struct Metered {
  using value_type = T;

  Metered() = default;
  template <class Other>
  Metered(const Metered<Other>& /*other*/) {}

  T* allocate(size_t count) {
    claim_memory(count * sizeof(T));
    return std::allocator<T>().allocate(count);
  }
  void deallocate(T* memory, size_t count) noexcept {
    release_memory(count * sizeof(T));
    std::allocator<T>().deallocate(memory, count);
  }
  bool operator==(const Metered&) const = default;
};

template <class T, class... Parts>
std::shared_ptr<T> make_metered(Parts&&... parts) {
  return std::allocate_shared<T>(Metered<T>(), std::forward<Parts>(parts)...);
}

}  // namespace isobit::jinja
