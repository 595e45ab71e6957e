// The compiler vectorizes these from their scalar definitions.

#include "backends/cpu/kernels/simd.h"

#include "backends/cpu/kernels/rows.h"
#include "backends/cpu/logit_kernels.h"

namespace isobit::cpu::ISOBIT_ISA {
namespace {

RowHash hash_row(const float* logits, int count) {
  uint64_t hash = 0;
  uint32_t largest = 0;
  for (int id = 0; id < count; ++id) {
    hash += logit_hash(id, logits[id]);
    const uint32_t magnitude = magnitude_bits(logits[id]);
    largest = magnitude > largest ? magnitude : largest;
  }
  return {hash, largest < kInfinityBits};
}

void bound_scores(const float* logits, int first, int count, float top_logit,
                  const DrawSettings& settings, float* __restrict bounds) {
  for (int i = 0; i < count; ++i) {
    bounds[i] = tempered(logits[first + i], top_logit, settings.temperature) +
                noise_bound(noise_bits(settings.noise_key, first + i));
  }
}

void weigh(const uint64_t* keys, int count, float top_logit, uint64_t* __restrict masses) {
  for (int i = 0; i < count; ++i) masses[i] = probability_mass(ranked_logit(keys[i]), top_logit);
}

}  // namespace

LogitKernels logit_kernels() { return {hash_row, bound_scores, sum_row_masses, weigh}; }

}  // namespace isobit::cpu::ISOBIT_ISA
