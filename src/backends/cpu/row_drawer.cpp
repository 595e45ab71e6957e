#include "backends/cpu/row_drawer.h"

namespace isobit::cpu {

void RowDrawer::draw(std::span<const Draw> draws, const LogitsOf& logits_of) {
  outcomes_.assign(draws.size(), {});
  if (draws.empty()) return;
  const auto vocabulary = static_cast<int>(logits_of(0).size());
  while (std::ssize(samplers_) < pool_.size()) samplers_.emplace_back(vocabulary, kernels_);
  // A row's hash and its draw are apart, so that one stream has two threads.
  pool_.for_each(2 * static_cast<int>(draws.size()), [&](int item, int thread) {
    const int row = item / 2;
    const std::span<const float> logits = logits_of(row);
    if (item % 2 == 0) {
      outcomes_[row].hash = kernels_.hash(logits.data(), vocabulary);
      return;
    }
    try {
      // The token of a draw with such cuts is not used.
      outcomes_[row].token = draws[row].cuts.any() ? 0 : samplers_[thread].draw(logits, draws[row]);
    } catch (const std::exception&) {
      // The caller draws again, and meets the fault where it can be reported.
      outcomes_[row].token.reset();
    }
  });
}

std::optional<HashedDraw> RowDrawer::drawn(int row) const {
  if (row >= std::ssize(outcomes_)) return std::nullopt;
  const auto& [hash, token] = outcomes_[row];
  if (!hash.finite || !token) return std::nullopt;
  return HashedDraw{hash.hash, *token};
}

}  // namespace isobit::cpu
