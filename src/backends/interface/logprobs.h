#pragma once

#include <cstdint>
#include <span>

#include "isobit/logprobs.h"

namespace isobit {

// The sum of probability_mass over a row.
uint64_t sum_masses(const float* logits, int count, float top_logit);

// On the host. A backend may bring a faster way to the same sum.
Logprobs logprobs_of(std::span<const float> logits, Token chosen, int top_count,
                     decltype(&sum_masses) sum = sum_masses);

}  // namespace isobit
