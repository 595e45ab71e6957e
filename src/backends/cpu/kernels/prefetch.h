#pragma once

#include "backends/cpu/activations.h"
#include "base/arithmetic.h"

namespace isobit::cpu::ISOBIT_ISA {

template <int kBytes>
ISOBIT_INLINE void prefetch_ahead(const uint8_t* from) {
  constexpr int kDistance = 2048;
  ISOBIT_UNROLL
  for (int at = 0; at < kBytes; at += 64) __builtin_prefetch(from + kDistance + at);
}

// Keeps ahead of one who reads from `start` on, four cache lines at a time.
class Prefetcher {
 public:
  Prefetcher() = default;
  ISOBIT_INLINE Prefetcher(const uint8_t* start, Prefetch way)
      : reached_(way == Prefetch::none ? UINTPTR_MAX : round_up(address(start), kStep)),
        distance_(way == Prefetch::window ? kWindow
                  : way == Prefetch::far  ? 2048
                                          : 384),
        window_mask_(way == Prefetch::window ? kWindow - 1 : 0),
        line_spacing_(way == Prefetch::window ? kPage : 64) {}

  ISOBIT_INLINE void advance_to(const uint8_t* read) {
    for (; reached_ < address(read); reached_ += kStep) {
      // In a window, a step moves on by one line in each page.
      const uintptr_t held_back = (reached_ & window_mask_) / kLines * (kLines - 1);
      const uint8_t* line = read - (address(read) - reached_) + distance_ - held_back;
      ISOBIT_UNROLL
      for (uintptr_t i = 0; i < kLines; ++i) __builtin_prefetch(line + i * line_spacing_);
    }
  }

 private:
  static constexpr uintptr_t kLines = 4;
  static constexpr uintptr_t kStep = kLines * 64;
  static constexpr uintptr_t kPage = 4096;
  static constexpr uintptr_t kWindow = kLines * kPage;

  ISOBIT_INLINE static uintptr_t address(const uint8_t* at) {
    return reinterpret_cast<uintptr_t>(at);
  }

  uintptr_t reached_ = 0;
  uintptr_t distance_ = 0;
  uintptr_t window_mask_ = 0;
  uintptr_t line_spacing_ = 0;
};

// Brings memory into the L2 cache a little at each step: a range over `steps`, or a row at a time.
class SlowFetch {
 public:
  SlowFetch() = default;
  ISOBIT_INLINE SlowFetch(const void* start, size_t bytes, int steps)
      : next_(static_cast<const uint8_t*>(start)),
        lines_left_(static_cast<int>(bytes / kLine)),
        step_lines_(divide_up(lines_left_, steps)) {}
  ISOBIT_INLINE SlowFetch(const void* start, size_t stride, int rows, int row_lines)
      : next_(static_cast<const uint8_t*>(start)),
        lines_left_(rows * row_lines),
        step_lines_(row_lines),
        gap_(stride - row_lines * kLine) {}

  ISOBIT_INLINE void step() {
    if (lines_left_ <= 0) return;
    const uint8_t* line = next_;
#pragma GCC unroll 1
    for (int i = 0; i < step_lines_; ++i, line += kLine) __builtin_prefetch(line, 0, 2);
    next_ = line + gap_;
    lines_left_ -= step_lines_;
  }

 private:
  static constexpr int kLine = 64;

  const uint8_t* next_ = nullptr;
  int lines_left_ = 0;
  int step_lines_ = 0;
  size_t gap_ = 0;
};

}  // namespace isobit::cpu::ISOBIT_ISA
