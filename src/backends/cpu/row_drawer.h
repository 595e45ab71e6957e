#pragma once

#include <functional>
#include <optional>
#include <vector>

#include "backends/cpu/sampler.h"
#include "backends/interface/backend.h"
#include "base/thread_pool.h"

namespace isobit::cpu {

// Hashes a step's rows of logits and draws from them, on all of a program's threads.
class RowDrawer {
 public:
  using LogitsOf = std::function<std::span<const float>(int row)>;

  RowDrawer(const LogitKernels& kernels, ThreadPool& pool) : kernels_(kernels), pool_(pool) {}

  void draw(std::span<const Draw> draws, const LogitsOf& logits_of);
  // As Program::drawn.
  std::optional<HashedDraw> drawn(int row) const;

 private:
  struct Outcome {
    RowHash hash;
    std::optional<Token> token;
  };

  LogitKernels kernels_;
  ThreadPool& pool_;
  std::vector<Sampler> samplers_;  // for each thread
  std::vector<Outcome> outcomes_;
};

}  // namespace isobit::cpu
