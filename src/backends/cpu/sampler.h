#pragma once

#include <span>
#include <vector>

#include "backends/cpu/logit_kernels.h"
#include "graph/batch.h"
#include "isobit/engine.h"

namespace isobit {

// Draws tokens on the host. A draw depends on its arguments alone: the members are room to work in.
class Sampler {
 public:
  explicit Sampler(int vocabulary,
                   const cpu::LogitKernels& kernels = cpu::usable_logit_kernels().front());

  Token draw(std::span<const float> logits, const Draw& draw, TokenMask* mask = nullptr,
             std::span<const Token> generated = {});

 private:
  Token draw_from_candidates(std::span<const float> logits, const Draw& draw);

  cpu::LogitKernels kernels_;
  std::vector<float> adjusted_;
  std::vector<uint64_t> candidates_;  // rank keys
};

}  // namespace isobit
