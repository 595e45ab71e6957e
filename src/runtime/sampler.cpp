#include "runtime/sampler.h"

#include <algorithm>

#include "base/fail.h"
#include "numerics/sampling.h"
#include "runtime/repeats.h"

namespace isobit {
namespace {

// Into `adjustments`, which stay in ascending order.
void add_penalties(const std::map<Token, float>& penalties, std::vector<Adjustment>& adjustments) {
  const size_t earlier = adjustments.size();
  for (const auto& [token, penalty] : penalties) {
    const std::span known(adjustments.data(), earlier);
    const auto same = std::ranges::lower_bound(known, token, {}, &Adjustment::token);
    if (same != known.end() && same->token == token) {
      same->subtracted += penalty;
    } else {
      adjustments.push_back({token, 0, 1, penalty});
    }
  }
  std::ranges::inplace_merge(adjustments, adjustments.begin() + earlier, {}, &Adjustment::token);
}

HostCuts host_cuts(const SamplingOptions& options, uint64_t key) {
  HostCuts cuts = {options.top_n_sigma, options.typical_p};
  // No token's noise uses these bits.
  const float chance = static_cast<float>(mix64(key) >> 40) * 0x1p-24f;
  if (chance < options.xtc_probability && options.xtc_threshold <= 0.5f)
    cuts.xtc_threshold = options.xtc_threshold;
  if (options.temperature > 0) return cuts;
  // The other cuts never take away the best token.
  cuts.takes_best = cuts.typical_p < 1 || cuts.xtc_threshold;
  return cuts.takes_best ? cuts : HostCuts{};
}

}  // namespace

void validate(const SamplingOptions& options, int vocabulary) {
  require_within("temperature", options.temperature, 0.0f, 1e6f);
  require_within("top-k", options.top_k, 0, INT32_MAX);
  require_within("top-p", options.top_p, 0.0f, 1.0f);
  require_within("min-p", options.min_p, 0.0f, 1.0f);
  require_within("repeat penalty", options.repeat_penalty, 1e-3f, 1e3f);
  require_within("repeat-last-n", options.repeat_last_n, -1, INT32_MAX);
  require_within("frequency penalty", options.frequency_penalty, -1e6f, 1e6f);
  require_within("presence penalty", options.presence_penalty, -1e6f, 1e6f);
  require_within("top-n-sigma", options.top_n_sigma, -1e6f, 1e6f);
  require_within("typical-p", options.typical_p, 0.0f, 1.0f);
  require_within("XTC probability", options.xtc_probability, 0.0f, 1.0f);
  require_within("XTC threshold", options.xtc_threshold, 0.0f, 1.0f);
  require_within("DRY multiplier", options.dry_multiplier, 0.0f, 1e6f);
  require_within("DRY base", options.dry_base, 0.0f, 1e6f);
  require_within("DRY allowed length", options.dry_allowed_length, 0, INT32_MAX);
  require_within("DRY penalty-last-n", options.dry_penalty_last_n, -1, INT32_MAX);
  const auto& breakers = options.dry_breakers;
  if (!std::ranges::is_sorted(breakers) || (!breakers.empty() && breakers.front().empty()))
    fail("DRY's breakers must be in ascending order, and none empty");
  for (const auto& [token, bias] : options.logit_bias) {
    require_within("the token of a logit bias", token, 0, vocabulary - 1);
    if (bias != -infinity()) require_within("logit bias", bias, -1e30f, 1e30f);
  }
}

Draw prepare_draw(const SamplingOptions& options, std::span<const Token> context,
                  size_t prompt_length, std::vector<Adjustment>& adjustments) {
  // One entry for each cause. Until they are merged, `subtracted` counts a token's uses.
  adjustments.clear();
  for (const auto& [token, bias] : options.logit_bias) adjustments.push_back({token, bias, 1, 0});
  if (options.repeat_penalty != 1) {
    const size_t window = options.repeat_last_n < 0 ? context.size() : options.repeat_last_n;
    for (const Token token : context.last(std::min(window, context.size()))) {
      adjustments.push_back({token, 0, options.repeat_penalty, 0});
    }
  }
  if (options.frequency_penalty != 0 || options.presence_penalty != 0) {
    for (const Token token : context.subspan(prompt_length))
      adjustments.push_back({token, 0, 1, 1});
  }
  std::sort(adjustments.begin(), adjustments.end(),
            [](const Adjustment& a, const Adjustment& b) { return a.token < b.token; });

  auto merged = adjustments.begin();
  for (auto next = adjustments.begin(); next != adjustments.end(); ++merged) {
    for (*merged = *next++; next != adjustments.end() && next->token == merged->token; ++next) {
      merged->bias += next->bias;
      merged->subtracted += next->subtracted;
      if (next->repeat_penalty != 1) merged->repeat_penalty = next->repeat_penalty;
    }
    if (merged->subtracted == 0) continue;
    merged->subtracted =
        fused(merged->subtracted, options.frequency_penalty, options.presence_penalty);
  }
  adjustments.erase(merged, adjustments.end());
  add_penalties(dry_penalties(options, context), adjustments);

  const uint64_t key =
      noise_key(options.seed, options.choice, static_cast<uint32_t>(context.size()));
  Draw draw = {{key, options.top_k, options.top_p, options.min_p, options.temperature},
               adjustments,
               host_cuts(options, key)};
  if (draw.cuts.takes_best) {
    // A device still draws, and must not divide by 0.
    draw.settings.temperature = 1;
  } else if (options.temperature == 0) {
    draw.settings.top_k = 1;
  }
  return draw;
}

}  // namespace isobit
