#include "backends/interface/best_logits.h"

#include <algorithm>
#include <cstring>
#include <functional>

#include "numerics/sampling.h"

namespace isobit {
namespace {

constexpr size_t kSkippedAtOnce = 32;

bool has_any_above(const float* values, float floor) {
  using Four = float __attribute__((vector_size(16)));
  decltype(Four{} > floor) above = {};
#pragma GCC unroll 8
  for (size_t at = 0; at < kSkippedAtOnce; at += 4) {
    Four four;
    std::memcpy(&four, values + at, sizeof four);
    above |= four > floor;
  }
  uint64_t halves[2];
  std::memcpy(halves, &above, sizeof halves);
  return (halves[0] | halves[1]) != 0;
}

}  // namespace

size_t next_above(std::span<const float> values, size_t from, float floor) {
  while (from + kSkippedAtOnce <= values.size() && !has_any_above(&values[from], floor))
    from += kSkippedAtOnce;
  while (from < values.size() && !(values[from] > floor)) ++from;
  return from;
}

void find_best_logits(std::span<const float> logits, size_t count, float floor,
                      std::vector<uint64_t>& keys) {
  const auto cut = [&] {
    std::nth_element(keys.begin(), keys.begin() + count - 1, keys.end(), std::greater<>());
    keys.resize(count);
  };
  keys.clear();
  // Ids ascend, so a later token that only ties with the worst one kept ranks below it.
  for (size_t id = 0; (id = next_above(logits, id, floor)) < logits.size(); ++id) {
    keys.push_back(rank_key(id, logits[id]));
    if (keys.size() < 2 * count) continue;
    cut();
    floor = ranked_logit(keys.back());
  }
  if (keys.size() > count) cut();
}

}  // namespace isobit
