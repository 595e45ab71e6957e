#pragma once

// A GPU on the CPU, behind the parts of HIP that the backend uses. The threads of a block are
// fibers, and blocks run one after another. It checks the kernels' logic, not a compiler or a card.

#include <cstdint>
#include <functional>

namespace stand_in {

struct Device {
  const char* architecture = "gfx1100";
  int wave = 32;
  // Each wave runs as far as it can before the next. A missing barrier shows in one of the orders.
  bool last_wave_first = false;
  // A planted fault: the dot instruction takes one operand as unsigned.
  bool faulty_dot = false;
};
inline Device device;

struct Index {
  Index(unsigned first = 1, unsigned second = 1, unsigned third = 1)
      : x(first), y(second), z(third) {}
  unsigned x, y, z;
};
inline Index thread_index, block_index, block_size, grid_size;

void run_grid(Index grid, unsigned threads, const std::function<void()>& kernel);

// What the lanes of a wave gave to one exchange.
struct Offers {
  uint64_t lanes;
  uint64_t values[64];
};

// For kernels. Each waits for the rest of the wave, or of the block.
const Offers& exchange(uint64_t value);
void barrier(int line);

// Ends the program, for what would be undefined on a card.
[[noreturn]] void trap(const char* cause);

}  // namespace stand_in
