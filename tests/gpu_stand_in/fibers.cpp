#include <algorithm>
#include <array>
#include <boost/context/fiber.hpp>
#include <cstdio>
#include <cstdlib>
#include <span>

#include "gpu_stand_in/stand_in.h"

namespace stand_in {
namespace {

using boost::context::fiber;

enum class State { ready, exchanging, at_barrier, done };

struct Thread {
  fiber own;
  State state;
  uint64_t offer;  // or its barrier's line
};

std::array<Thread, 1024> all_threads;
fiber scheduler;
const std::function<void()>* running_kernel;
Offers offers;

void pause(State state, uint64_t offer) {
  all_threads[thread_index.x].state = state;
  all_threads[thread_index.x].offer = offer;
  scheduler = std::move(scheduler).resume();
}

fiber serve(fiber&& caller) {
  scheduler = std::move(caller);
  while (true) {
    (*running_kernel)();
    pause(State::done, 0);
  }
}

// Until each of its threads is done or at a barrier.
void run_wave(unsigned first, unsigned last) {
  do {
    for (unsigned index = first; index < last; ++index) {
      Thread& thread = all_threads[index];
      if (thread.state != State::ready) continue;
      thread_index.x = index;
      if (!thread.own) thread.own = fiber(serve);
      thread.own = std::move(thread.own).resume();
    }
    offers.lanes = 0;
    for (unsigned index = first; index < last; ++index) {
      Thread& thread = all_threads[index];
      if (thread.state != State::exchanging) continue;
      offers.lanes |= uint64_t{1} << (index - first);
      offers.values[index - first] = thread.offer;
      thread.state = State::ready;
    }
  } while (offers.lanes != 0);
}

void run_block(std::span<Thread> threads) {
  const unsigned waves = (threads.size() + device.wave - 1) / device.wave;
  for (Thread& thread : threads) thread.state = State::ready;
  for (uint64_t line = 1; line != 0;) {
    for (unsigned turn = 0; turn < waves; ++turn) {
      const unsigned first = (device.last_wave_first ? waves - 1 - turn : turn) * device.wave;
      run_wave(first, std::min<unsigned>(first + device.wave, threads.size()));
    }
    line = 0;
    for (Thread& thread : threads) {
      if (thread.state != State::at_barrier) continue;
      if (line != 0 && thread.offer != line) trap("threads wait at different barriers");
      line = thread.offer;
      thread.state = State::ready;
    }
  }
}

}  // namespace

void run_grid(Index grid, unsigned threads, const std::function<void()>& kernel) {
  running_kernel = &kernel;
  grid_size = grid;
  block_size = threads;
  for (unsigned block = 0; block < grid.x * grid.y * grid.z; ++block) {
    block_index = {block % grid.x, block / grid.x % grid.y, block / grid.x / grid.y};
    run_block(std::span(all_threads).first(threads));
  }
}

const Offers& exchange(uint64_t value) {
  pause(State::exchanging, value);
  return offers;
}

void barrier(int line) { pause(State::at_barrier, line); }

void trap(const char* cause) {
  std::fprintf(stderr, "the stand-in GPU stopped: %s\n", cause);
  std::abort();
}

}  // namespace stand_in
