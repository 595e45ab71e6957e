#pragma once

#include <algorithm>
#include <cstdlib>

#include "backends/providers/registry.h"

namespace isobit::test {

inline const char* named_gpu_backend() { return std::getenv("ISOBIT_TEST_GPU"); }

// The backend that GPU tests run on.
inline const char* gpu_backend() {
  return named_gpu_backend() != nullptr ? named_gpu_backend() : "cuda";
}

// A backend that was asked for is never skipped, so that a lost driver fails.
inline bool skips_gpu() {
  return named_gpu_backend() == nullptr &&
         std::ranges::count(list_devices(), gpu_backend(), &DeviceListing::backend) == 0;
}

}  // namespace isobit::test

#define SKIP_WITHOUT_GPU()                                                                      \
  if (::isobit::test::skips_gpu()) {                                                            \
    GTEST_SKIP() << "there is no cuda device here, and ISOBIT_TEST_GPU names no other backend"; \
  }
