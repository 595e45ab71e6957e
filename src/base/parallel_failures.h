#pragma once

#include <exception>
#include <mutex>

#include "base/thread_pool.h"

namespace isobit {

// Calls work(item) for each item below `count`, and then throws what any call threw.
template <class Work>
void for_each_or_throw(ThreadPool& pool, int count, const Work& work) {
  std::mutex mutex;
  std::exception_ptr failure;
  pool.for_each(count, [&](int item, int /*thread*/) {
    try {
      work(item);
    } catch (...) {
      const std::lock_guard lock(mutex);
      failure = std::current_exception();
    }
  });
  if (failure) std::rethrow_exception(failure);
}

}  // namespace isobit
