#include "backends/cpu/whole_row_draw.h"

#include <algorithm>
#include <array>
#include <cmath>

#include "backends/cpu/candidates.h"
#include "backends/interface/best_logits.h"

namespace isobit::cpu {
namespace {

float just_below(float x) { return std::nextafter(x, -infinity()); }

class WholeRowDraw {
 public:
  WholeRowDraw(std::span<const float> logits, uint64_t top, const DrawSettings& settings,
               const LogitKernels& kernels)
      : logits_(logits),
        top_(top),
        top_logit_(ranked_logit(top)),
        settings_(settings),
        kernels_(kernels) {}

  // The rank key of the winner, of the tokens that rank above `dropped` and that min-p keeps.
  uint64_t winner_above(uint64_t dropped) const {
    constexpr size_t kRun = 64;
    const uint64_t least_mass = least_mass_for(settings_.min_p);
    float floor = std::max(min_p_floor(top_logit_, settings_.min_p),
                           dropped == 0 ? -infinity() : just_below(ranked_logit(dropped)));
    uint64_t winner = scored(ranked_id(top_));
    // A token this far down loses to the best one with any noise.
    floor = std::max(floor, just_below(top_logit_ - (kLargestNoise + 1 - ranked_logit(winner)) *
                                                        settings_.temperature));
    std::array<float, kRun> room;
    for (size_t first = 0; (first = next_above(logits_, first, floor)) < logits_.size();) {
      const std::span bounds(room.data(), std::min(kRun, logits_.size() - first));
      kernels_.bound_scores(logits_.data(), first, bounds.size(), top_logit_, settings_,
                            bounds.data());
      const float to_beat = just_below(ranked_logit(winner));
      for (size_t at = 0; (at = next_above(bounds, at, to_beat)) < bounds.size(); ++at) {
        const uint32_t id = first + at;
        if (logits_[id] > floor && rank_key(id, logits_[id]) > dropped &&
            probability_mass(logits_[id], top_logit_) >= least_mass) {
          winner = std::max(winner, scored(id));
        }
      }
      first += bounds.size();
    }
    return rank_key(ranked_id(winner), logits_[ranked_id(winner)]);
  }

  // Of the tokens that rank above this one.
  uint64_t mass_above(uint64_t key) const {
    const float logit = ranked_logit(key);
    return mass_above(logits_.first(ranked_id(key)), just_below(logit)) +
           mass_above(logits_.subspan(ranked_id(key)), logit);
  }

 private:
  uint64_t scored(uint32_t id) const {
    return rank_key(id, tempered(logits_[id], top_logit_, settings_.temperature) +
                            gumbel_noise(settings_.noise_key, id));
  }

  uint64_t mass_above(std::span<const float> logits, float floor) const {
    constexpr size_t kRun = 256;
    uint64_t mass = 0;
    std::array<float, kRun> kept{};
    for (size_t first = 0; (first = next_above(logits, first, floor)) < logits.size();) {
      const size_t count = std::min(kRun, logits.size() - first);
      std::copy_n(&logits[first], count, kept.begin());
      for (float& logit : kept) logit = logit > floor ? logit : -infinity();
      mass += kernels_.sum_masses(kept.data(), static_cast<int>(count), top_logit_);
      first += count;
    }
    return mass;
  }

  std::span<const float> logits_;
  uint64_t top_;
  float top_logit_;
  const DrawSettings& settings_;
  const LogitKernels& kernels_;
};

}  // namespace

float min_p_floor(float top_logit, float min_p) {
  const uint64_t least = least_mass_for(min_p);
  if (least == 0) return -infinity();
  // A mass of half less rounds up to it. The last term covers the logarithm's and the mass's
  // errors.
  const float gap = natural_log((static_cast<float>(least) - 0.5f) * 0x1p-32f) - 0.001f;
  return just_below(top_logit + gap);
}

Token draw_from_whole_row(std::span<const float> logits, uint64_t top, const DrawSettings& settings,
                          const LogitKernels& kernels) {
  const WholeRowDraw row(logits, top, settings, kernels);
  uint64_t winner = row.winner_above(0);
  if (settings.top_p < 1 && winner != top) {
    const uint64_t share = share_of_mass(
        kernels.sum_masses(logits.data(), static_cast<int>(logits.size()), ranked_logit(top)),
        settings.top_p);
    // Top-p drops a token once those above it hold the share, and then all below it too.
    while (winner != top && row.mass_above(winner) >= share) winner = row.winner_above(winner);
  }
  return static_cast<Token>(ranked_id(winner));
}

}  // namespace isobit::cpu
