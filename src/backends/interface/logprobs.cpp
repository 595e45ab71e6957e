#include "backends/interface/logprobs.h"

#include <algorithm>
#include <functional>

#include "base/float_mode.h"
#include "numerics/sampling.h"

namespace isobit {
namespace {

// Rank keys, descending.
std::vector<uint64_t> best_keys(std::span<const float> logits, size_t count) {
  std::vector<uint64_t> best;
  uint32_t id = 0;
  for (; id < std::min(count, logits.size()); ++id) best.push_back(rank_key(id, logits[id]));
  std::ranges::sort(best, std::greater<>());
  // Ids ascend, so a later token that only ties with the worst one kept ranks below it.
  for (float worst = ranked_logit(best.back()); id < logits.size(); ++id) {
    if (!(logits[id] > worst)) continue;
    const uint64_t key = rank_key(id, logits[id]);
    best.pop_back();
    best.insert(std::ranges::upper_bound(best, key, std::greater<>()), key);
    worst = ranked_logit(best.back());
  }
  return best;
}

}  // namespace

uint64_t sum_masses(const float* logits, int count, float top_logit) {
  uint64_t mass = 0;
  for (int id = 0; id < count; ++id) mass += probability_mass(logits[id], top_logit);
  return mass;
}

Logprobs logprobs_of(std::span<const float> logits, Token chosen, int top_count,
                     decltype(&sum_masses) sum) {
  const StandardFloatMode float_mode;
  std::vector<uint64_t> best = best_keys(logits, std::max(top_count, 1));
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
