#include "backends/interface/logprobs.h"

#include <algorithm>
#include <functional>

#include "backends/interface/best_logits.h"
#include "base/float_mode.h"
#include "numerics/sampling.h"

namespace isobit {

uint64_t sum_masses(const float* logits, int count, float top_logit) {
  uint64_t mass = 0;
  for (int id = 0; id < count; ++id) mass += probability_mass(logits[id], top_logit);
  return mass;
}

Logprobs logprobs_of(std::span<const float> logits, Token chosen, int top_count,
                     decltype(&sum_masses) sum) {
  const StandardFloatMode float_mode;
  std::vector<uint64_t> best;
  find_best_logits(logits, std::max(top_count, 1), -infinity(), best);
  // The row may be damaged: one that is asked for along with another is not checked yet.
  if (best.empty()) return {{chosen, quiet_nan()}, {}};
  std::ranges::sort(best, std::greater<>());
  const float top_logit = logits[ranked_id(best.front())];
  const uint64_t mass = sum(logits.data(), static_cast<int>(logits.size()), top_logit);
  const auto of = [&](Token token) {
    return TokenLogprob{token, logprob_of(logits[token], top_logit, mass)};
  };
  Logprobs result = {of(chosen), {}};
  if (top_count == 0) return result;
  for (const uint64_t key : best) result.top.push_back(of(static_cast<Token>(ranked_id(key))));
  return result;
}

}  // namespace isobit
