#pragma once

#include <algorithm>
#include <cstdlib>
#include <string>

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

// A software device is slow, so ISOBIT_TEST_SAMPLE=K/N gives it only the cases K, K + N and so on.
inline bool is_sampled_on_gpu(int index) {
  const char* sample = std::getenv("ISOBIT_TEST_SAMPLE");
  if (sample == nullptr) return true;
  const std::string text = sample;
  return index % std::stoi(text.substr(text.find('/') + 1)) == std::stoi(text);
}

}  // namespace isobit::test

#define SKIP_WITHOUT_GPU()                                                                      \
  if (::isobit::test::skips_gpu()) {                                                            \
    GTEST_SKIP() << "there is no cuda device here, and ISOBIT_TEST_GPU names no other backend"; \
  }
