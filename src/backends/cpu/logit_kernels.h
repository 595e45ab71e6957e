#pragma once

// The passes over a row of logits, compiled once for each instruction set.

#include <vector>

#include "numerics/sampling.h"

namespace isobit::cpu {

struct RowHash {
  uint64_t hash;
  bool finite;
};

// What gumbel_noise is made from.
ISOBIT_INLINE uint32_t noise_bits(uint64_t key, uint32_t id) {
  return static_cast<uint32_t>(mix64(key ^ mix64(id + 1ull)) >> 41);
}

// No less than gumbel_from_bits, with no logarithm: -ln(u) is at least 1 - u, and a float's bits
// are at most its log2, in fixed point. The last term covers their roundings.
ISOBIT_INLINE float noise_bound(uint32_t random_23_bits) {
  const float rest = static_cast<float>(static_cast<int32_t>(0x7fffff - random_23_bits)) + 0.5f;
  const auto log2_of_inverse = static_cast<int32_t>(bits_of(0x1p23f) - bits_of(rest));
  return static_cast<float>(log2_of_inverse) * (kLn2 * 0x1p-23f) + 0.001f;
}

struct LogitKernels {
  RowHash (*hash)(const float* logits, int count);
  // For `count` tokens from `first` on, each one's tempered logit plus the bound of its noise.
  void (*bound_scores)(const float* logits, int first, int count, float top_logit,
                       const DrawSettings& settings, float* bounds);
  uint64_t (*sum_masses)(const float* logits, int count, float top_logit);
  // The probability_mass of each rank key.
  void (*weigh)(const uint64_t* keys, int count, float top_logit, uint64_t* masses);
};

// Each may be called only on a CPU that has its instructions.
// clang-format off
namespace portable { LogitKernels logit_kernels(); }
namespace avx2 { LogitKernels logit_kernels(); }
namespace avxvnni { LogitKernels logit_kernels(); }
namespace avx512 { LogitKernels logit_kernels(); }
namespace neon { LogitKernels logit_kernels(); }
// clang-format on

// Those of each instruction set that this CPU has, the fastest first.
std::vector<LogitKernels> usable_logit_kernels();

}  // namespace isobit::cpu
