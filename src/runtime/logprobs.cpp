#include "runtime/logprobs.h"

#include <algorithm>
#include <functional>

#include "base/float_mode.h"
#include "numerics/sampling.h"

namespace isobit {

Logprobs logprobs_of(std::span<const float> logits, Token chosen, int top_count) {
  const StandardFloatMode float_mode;
  const float top_logit = *std::max_element(logits.begin(), logits.end());
  uint64_t mass = 0;
  std::vector<uint64_t> best;  // rank keys, descending
  for (uint32_t id = 0; id < logits.size(); ++id) {
    mass += probability_mass(logits[id], top_logit);
    const uint64_t key = rank_key(id, logits[id]);
    if (std::ssize(best) == top_count) {
      if (best.empty() || key < best.back()) continue;
      best.pop_back();
    }
    best.insert(std::upper_bound(best.begin(), best.end(), key, std::greater<>()), key);
  }

  const float log_sum = natural_log(static_cast<float>(mass) * 0x1p-32f);
  const auto of = [&](Token token) {
    return TokenLogprob{token, (logits[token] - top_logit) - log_sum};
  };
  Logprobs result = {of(chosen), {}};
  for (const uint64_t key : best) result.top.push_back(of(static_cast<Token>(ranked_id(key))));
  return result;
}

}  // namespace isobit
