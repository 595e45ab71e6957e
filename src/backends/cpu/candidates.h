#pragma once

#include <algorithm>
#include <array>
#include <cmath>
#include <functional>
#include <span>
#include <vector>

#include "backends/cpu/logit_kernels.h"

namespace isobit {

// What min-p asks of a token. The best one's mass is 2^32.
inline uint64_t least_mass_for(float min_p) { return share_of_mass(uint64_t{1} << 32, min_p); }

// The candidates of a draw, as rank keys, and the cuts that go by their probabilities.
class Candidates {
 public:
  Candidates(std::vector<uint64_t>& keys, const cpu::LogitKernels& kernels)
      : keys_(keys), kernels_(kernels), top_(ranked_logit(best())) {}

  uint64_t best() const { return std::ranges::max(keys_); }
  float top_logit() const { return top_; }

  void keep_within(double gap) {
    std::erase_if(keys_, [&](uint64_t key) { return double{top_} - ranked_logit(key) > gap; });
  }

  // A token's surprise less the entropy is the expected logit less its own.
  void keep_typical(float share) {
    const auto gap_of = [&](uint64_t key) { return top_ - ranked_logit(key); };
    uint64_t weighted_gaps = 0;
    for_each_mass(keys_, [&](uint64_t key, uint64_t mass) {
      if (mass > 0) weighted_gaps += static_cast<uint64_t>(static_cast<double>(mass) * gap_of(key));
    });
    const auto expected_gap = static_cast<float>(static_cast<double>(weighted_gaps) /
                                                 static_cast<double>(mass_of(keys_)));
    keep_share(share, [&](uint64_t key) {
      return rank_key(ranked_id(key), -std::abs(gap_of(key) - expected_gap));
    });
    top_ = ranked_logit(best());
  }

  // Keeps those of the highest `rank` until they hold this share. It bisects, which spares a sort.
  template <class Rank>
  void keep_share(float share, const Rank& rank) {
    auto first = keys_.begin();
    auto last = keys_.end();
    uint64_t missing = share_of_mass(mass_of(keys_), share);
    while (last - first > 1) {
      const auto middle = first + (last - first) / 2;
      std::ranges::nth_element(first, middle, last, std::greater<>(), rank);
      if (const uint64_t better_half = mass_of({first, middle}); better_half >= missing) {
        last = middle;
      } else {
        missing -= better_half;
        first = middle;
      }
    }
    keys_.erase(last, keys_.end());
  }

  void keep_at_least(float share_of_best) {
    const uint64_t least = least_mass_for(share_of_best);
    size_t kept = 0;
    for_each_mass(keys_, [&](uint64_t key, uint64_t mass) {
      if (mass >= least) keys_[kept++] = key;
    });
    keys_.resize(kept);
  }

  // Of those with at least this share, only the worst stays.
  void exclude_top_choices(float threshold) {
    const uint64_t least = share_of_mass(mass_of(keys_), threshold);
    uint64_t worst = best();
    for_each_mass(keys_, [&](uint64_t key, uint64_t mass) {
      if (mass >= least) worst = std::min(worst, key);
    });
    std::erase_if(keys_, [&](uint64_t key) { return key > worst; });
    top_ = ranked_logit(worst);
  }

 private:
  template <class Take>
  void for_each_mass(std::span<const uint64_t> keys, const Take& take) const {
    std::array<uint64_t, 64> masses{};
    for (size_t first = 0; first < keys.size(); first += masses.size()) {
      const size_t count = std::min(masses.size(), keys.size() - first);
      kernels_.weigh(&keys[first], static_cast<int>(count), top_, masses.data());
      for (size_t i = 0; i < count; ++i) take(keys[first + i], masses[i]);
    }
  }

  uint64_t mass_of(std::span<const uint64_t> keys) const {
    uint64_t sum = 0;
    for_each_mass(keys, [&](uint64_t /*key*/, uint64_t mass) { sum += mass; });
    return sum;
  }

  std::vector<uint64_t>& keys_;
  const cpu::LogitKernels& kernels_;
  float top_;
};

}  // namespace isobit
