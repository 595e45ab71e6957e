#include "backends/cpu/sampler.h"

#include <algorithm>
#include <cmath>
#include <functional>

#include "backends/cpu/candidates.h"
#include "backends/cpu/whole_row_draw.h"
#include "backends/interface/best_logits.h"
#include "base/fail.h"

namespace isobit {
namespace {

// The standard deviation of the logits that are not banned, summed in the order of their ids.
double spread_of(std::span<const float> logits) {
  double sum = 0;
  double count = 0;
  for (const float logit : logits) {
    if (!is_finite(logit)) continue;
    sum += logit;
    ++count;
  }
  const double mean = sum / count;
  double squares = 0;
  for (const float logit : logits) {
    if (is_finite(logit)) squares += (logit - mean) * (logit - mean);
  }
  return std::sqrt(squares / count);
}

}  // namespace

Sampler::Sampler(int vocabulary, const cpu::LogitKernels& kernels) : kernels_(kernels) {
  adjusted_.reserve(vocabulary);
  candidates_.reserve(vocabulary);
}

Token Sampler::draw(std::span<const float> logits, const Draw& draw, TokenMask* mask,
                    std::span<const Token> generated) {
  if (!draw.adjustments.empty() || mask != nullptr) {
    adjusted_.assign(logits.begin(), logits.end());
    for (const Adjustment& adjustment : draw.adjustments) {
      adjusted_[adjustment.token] = adjusted_logit(logits[adjustment.token], adjustment);
    }
    if (mask != nullptr) mask->apply(generated, adjusted_);
    logits = adjusted_;
  }

  const DrawSettings& settings = draw.settings;
  const bool has_top_k = settings.top_k > 0 && settings.top_k < std::ssize(logits);
  // A lone candidate wins whatever its logit, so two tell enough.
  find_best_logits(logits, has_top_k ? settings.top_k : 2, -infinity(), candidates_);
  if (candidates_.empty()) fail("no token is allowed: the logit bias or the mask bans them all");
  const uint64_t top = std::ranges::max(candidates_);
  if (candidates_.size() == 1) return static_cast<Token>(ranked_id(top));
  if (!is_finite(ranked_logit(top))) fail("the logit bias or a penalty made a logit infinite");
  if (!has_top_k) {
    if (!draw.cuts.any()) return cpu::draw_from_whole_row(logits, top, settings, kernels_);
    // The cuts before min-p that weigh the tokens need them all.
    const bool weighs = draw.cuts.typical_p < 1 || settings.top_p < 1;
    const float floor = cpu::min_p_floor(ranked_logit(top), weighs ? 0 : settings.min_p);
    find_best_logits(logits, logits.size(), floor, candidates_);
  }
  return draw_from_candidates(logits, draw);
}

Token Sampler::draw_from_candidates(std::span<const float> logits, const Draw& draw) {
  const DrawSettings& settings = draw.settings;
  const HostCuts& cuts = draw.cuts;
  Candidates left(candidates_, kernels_);
  // A threshold leaves the same tokens before top-k as after it.
  if (cuts.top_n_sigma > 0) left.keep_within(cuts.top_n_sigma * spread_of(logits));
  if (cuts.typical_p < 1) left.keep_typical(cuts.typical_p);
  if (settings.top_p < 1) left.keep_share(settings.top_p, std::identity());
  if (settings.min_p > 0) left.keep_at_least(settings.min_p);
  if (cuts.xtc_threshold) left.exclude_top_choices(*cuts.xtc_threshold);
  const uint64_t top = left.best();
  if (cuts.takes_best) return static_cast<Token>(ranked_id(top));

  const uint64_t key = settings.noise_key;
  uint64_t winner = rank_key(ranked_id(top), gumbel_noise(key, ranked_id(top)));
  for (const uint64_t candidate : candidates_) {
    const float score = tempered(ranked_logit(candidate), left.top_logit(), settings.temperature);
    if (score + kLargestNoise < ranked_logit(winner)) continue;
    const uint32_t id = ranked_id(candidate);
    if (score + cpu::noise_bound(cpu::noise_bits(key, id)) < ranked_logit(winner)) continue;
    winner = std::max(winner, rank_key(id, score + gumbel_noise(key, id)));
  }
  return static_cast<Token>(ranked_id(winner));
}

}  // namespace isobit
