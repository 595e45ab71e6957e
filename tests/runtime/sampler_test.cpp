#include "runtime/sampler.h"

#include <algorithm>
#include <cmath>
#include <numeric>
#include <set>

#include "backends/cpu/whole_row_draw.h"
#include "numerics/sampling.h"
#include "runtime/repeats.h"
#include "support/random_model.h"
#include "support/testing.h"

namespace isobit::test {
namespace {

const SamplingOptions kPlain = {.top_k = 0, .top_p = 1, .min_p = 0, .temperature = 1};
const std::vector<float> kLogits = {std::log(0.15f), std::log(0.5f), std::log(0.05f),
                                    std::log(0.3f)};

Token draw_one(std::span<const float> logits, const SamplingOptions& options,
               std::span<const Token> context = {}, size_t prompt_length = 0,
               TokenMask* mask = nullptr) {
  std::vector<Adjustment> adjustments;
  return Sampler(static_cast<int>(logits.size()))
      .draw(logits, prepare_draw(options, context, prompt_length, adjustments), mask);
}

std::vector<double> frequencies(SamplingOptions options, int draws = 20000) {
  std::vector<double> shares(4);
  for (int draw = 0; draw < draws; ++draw, ++options.seed) {
    shares[draw_one(kLogits, options)] += 1.0 / draws;
  }
  return shares;
}

std::set<int> drawn(const std::function<void(SamplingOptions&)>& change) {
  SamplingOptions options = kPlain;
  change(options);
  const std::vector<double> shares = frequencies(options, 500);
  std::set<int> tokens;
  for (int token = 0; token < 4; ++token) {
    if (shares[token] > 0) tokens.insert(token);
  }
  return tokens;
}

TEST(Sampler, DrawsFromTheTemperedSoftmax) {
  for (const float temperature : {1.0f, 0.5f}) {
    SamplingOptions options = kPlain;
    options.temperature = temperature;
    const std::vector<double> shares = frequencies(options);
    double total = 0;
    for (const float logit : kLogits) total += std::exp(logit / temperature);
    for (int i = 0; i < 4; ++i)
      EXPECT_NEAR(shares[i], std::exp(kLogits[i] / temperature) / total, 0.01);
  }
}

TEST(Sampler, FiltersApplyInOrder) {
  EXPECT_EQ(drawn([](auto&) {}), (std::set{0, 1, 2, 3}));
  EXPECT_EQ(drawn([](auto& o) { o.temperature = 0; }), std::set{1});
  EXPECT_EQ(drawn([](auto& o) { o.top_k = 3; }), (std::set{0, 1, 3}));
  EXPECT_EQ(drawn([](auto& o) { o.top_p = 0.79f; }), (std::set{1, 3}));
  EXPECT_EQ(drawn([](auto& o) { o.top_p = 0.81f; }), (std::set{0, 1, 3}));
  EXPECT_EQ(drawn([](auto& o) { o.top_p = 0; }), std::set{1});
  EXPECT_EQ(drawn([](auto& o) { o.min_p = 0.4f; }), (std::set{1, 3}));
  EXPECT_EQ(drawn([](auto& o) { o.top_k = 2, o.top_p = 0.6f; }), std::set{1});
  EXPECT_EQ(drawn([](auto& o) { o.top_p = 0.6f, o.temperature = 100; }), (std::set{1, 3}));
  EXPECT_EQ(drawn([](auto& o) {
              o.logit_bias = {{1, -infinity()}}, o.top_k = 2;
            }),
            (std::set{0, 3}));
}

// The definition, with a full sort and no skipping.
Token draw_slowly(const std::vector<float>& logits, const SamplingOptions& options) {
  std::vector<uint32_t> ids(logits.size());
  std::iota(ids.begin(), ids.end(), 0);
  std::stable_sort(ids.begin(), ids.end(), [&](auto a, auto b) { return logits[a] > logits[b]; });
  if (options.top_k > 0) ids.resize(options.top_k);
  const float top = logits[ids[0]];
  uint64_t total = 0;
  for (const uint32_t id : ids) total += probability_mass(logits[id], top);
  uint64_t kept = 0;
  uint64_t best = 0;
  for (const uint32_t id : ids) {
    const uint64_t mass = probability_mass(logits[id], top);
    if (mass < share_of_mass(uint64_t{1} << 32, options.min_p)) break;
    const float noise = gumbel_noise(noise_key(options.seed, 0, 0), id);
    best = std::max(best, rank_key(id, tempered(logits[id], top, options.temperature) + noise));
    kept += mass;
    if (options.top_p < 1 && kept >= share_of_mass(total, options.top_p)) break;
  }
  return static_cast<Token>(ranked_id(best));
}

TEST(Sampler, ShortcutsChangeNoDraw) {
  Random random(1);
  for (int attempt = 0; attempt < 1000; ++attempt) {
    std::vector<float> logits = random_floats(random, 500, uniform(random, 1, 30));
    for (float& logit : logits) logit = std::round(logit * 2) / 2;  // for ties
    const SamplingOptions options = {
        .top_k = attempt % 3 == 0 ? 0 : static_cast<int>(random() % 500),
        .top_p = attempt % 4 == 0 ? 1 : uniform(random, 0, 1),
        .min_p = attempt % 2 == 0 ? 0 : uniform(random, 0, 0.2f),
        .temperature = uniform(random, 0.1f, 3),
        .seed = random()};
    ASSERT_EQ(draw_one(logits, options), draw_slowly(logits, options)) << attempt;
  }
}

// Flat and peaked rows, far from zero too, with ties, banned tokens and a ragged end.
TEST(Sampler, EveryInstructionSetDrawsFromAWholeRowAsDefined) {
  Random random(2);
  const std::vector<cpu::LogitKernels> sets = cpu::usable_logit_kernels();
  for (int attempt = 0; attempt < 240; ++attempt) {
    std::vector<float> logits = random_floats(random, 601 + attempt, attempt % 5 == 0 ? 40 : 2);
    const float shift = attempt % 7 == 0 ? -4e6f : 0;
    for (float& logit : logits) logit = (attempt % 3 == 0 ? std::round(logit) : logit) + shift;
    const uint64_t hash = checked_row_hash(logits);
    const auto size = static_cast<int>(logits.size());
    const cpu::LogitKernels& kernels = sets[attempt / 8 % sets.size()];
    ASSERT_EQ(kernels.hash(logits.data(), size).hash, hash);
    ASSERT_TRUE(kernels.hash(logits.data(), size).finite);
    std::fill_n(logits.begin() + attempt, 100, -infinity());
    ASSERT_FALSE(kernels.hash(logits.data(), size).finite);

    const SamplingOptions options = {.top_k = 0,
                                     .top_p = attempt % 2 == 0 ? 1 : uniform(random, 0, 1),
                                     .min_p = attempt % 4 < 2 ? 0 : uniform(random, 0, 1),
                                     .temperature = attempt % 8 < 4 ? 0.7f : 50,
                                     .seed = random()};
    std::vector<Adjustment> adjustments;
    Draw draw = prepare_draw(options, {}, 0, adjustments);
    const Token expected = draw_slowly(logits, options);
    ASSERT_EQ(Sampler(size, kernels).draw(logits, draw), expected) << attempt;
    // A cut that drops nothing takes the way through a list of candidates.
    draw.cuts.top_n_sigma = 1e6f;
    ASSERT_EQ(Sampler(size, kernels).draw(logits, draw), expected) << attempt;
  }
}

TEST(Sampler, TheBoundsOfItsShortcutsHold) {
  // The noise's bound is tightest just under 1.
  for (uint32_t rest = 0; rest < 1 << 23; rest += 1 + rest / 4096) {
    const uint32_t bits = 0x7fffff - rest;
    ASSERT_GE(cpu::noise_bound(bits), gumbel_from_bits(bits)) << bits;
  }
  EXPECT_LT(cpu::noise_bound(0x7fffff), gumbel_from_bits(0x7fffff) + 0.002f);
  EXPECT_EQ(gumbel_from_bits(cpu::noise_bits(5, 7)), gumbel_noise(5, 7));
  for (const float top : {0.0f, 30.0f, -1e5f, 1e30f}) {
    for (float min_p = 1; min_p > 0x1p-32f; min_p *= 0.9f) {
      ASSERT_LT(probability_mass(cpu::min_p_floor(top, min_p), top),
                share_of_mass(uint64_t{1} << 32, min_p));
    }
  }
}

TEST(Sampler, PenaltiesCountTheRightTokens) {
  const auto greedy = [&](SamplingOptions options, size_t prompt_length) {
    options.temperature = 0;
    return draw_one(std::vector{4.0f, 3.0f, 2.5f}, options, std::vector{0, 0, 1}, prompt_length);
  };
  EXPECT_EQ(greedy({}, 0), 0);
  EXPECT_EQ(greedy({.repeat_penalty = 1.5f}, 3), 0);
  EXPECT_EQ(greedy({.repeat_penalty = 2}, 3), 2);
  EXPECT_EQ(greedy({.repeat_penalty = 2, .repeat_last_n = 1}, 3), 0);
  EXPECT_EQ(greedy({.presence_penalty = 1}, 0), 0);
  EXPECT_EQ(greedy({.frequency_penalty = 1}, 0), 2);
  EXPECT_EQ(greedy({.frequency_penalty = 1}, 2), 0);
}

TEST(Sampler, AMaskComesBeforeTheFilters) {
  struct AllowFrom : TokenMask {
    void apply(std::span<const Token> /*generated*/, std::span<float> logits) override {
      std::fill_n(logits.begin(), first, -infinity());
    }
    int first = 2;
  } mask;
  EXPECT_EQ(draw_one(kLogits, {.top_k = 1}, {}, 0, &mask), 3);
  mask.first = 4;
  EXPECT_FAILS(draw_one(kLogits, {}, {}, 0, &mask), "no token is allowed");
}

TEST(RowHash, SeesEveryBitAndPlace) {
  const auto hash = [](float a, float b) { return checked_row_hash(std::vector{a, b}); };
  EXPECT_NE(hash(0, 1), hash(-0.0f, 1));
  EXPECT_NE(hash(0, 1), hash(1, 0));
  EXPECT_FAILS(hash(0, infinity()), "token 1 is not finite");
}

// The probabilities are 0.15, 0.5, 0.05 and 0.3. The entropy is 1.14, so by how near their surprise
// is to that, the tokens come as 3, 1, 0 and 2. The logits' deviation is 0.863.
TEST(Sampler, TypicalTopNSigmaAndXtcKeepTheRightTokens) {
  using Set = std::set<int>;
  EXPECT_EQ(drawn([](auto& o) { o.typical_p = 0.25f; }), Set({3}));
  EXPECT_EQ(drawn([](auto& o) { o.typical_p = 0.85f; }), Set({0, 1, 3}));
  EXPECT_EQ(drawn([](auto& o) { o.top_n_sigma = 0.55f; }), Set({1}));
  EXPECT_EQ(drawn([](auto& o) { o.top_n_sigma = 0.65f; }), Set({1, 3}));
  const auto with_xtc = [](float probability, float threshold, float temperature = 1) {
    return drawn([=](SamplingOptions& o) {
      o.xtc_probability = probability;
      o.xtc_threshold = threshold;
      o.temperature = temperature;
    });
  };
  EXPECT_EQ(with_xtc(1, 0.1f), Set({0, 2}));
  EXPECT_EQ(with_xtc(1, 0.4f), Set({0, 1, 2, 3}));
  EXPECT_EQ(with_xtc(0.5f, 0.2f, 0), Set({1, 3}));
}

TEST(Sampler, XtcActsAsOftenAsItsProbabilitySays) {
  SamplingOptions options = kPlain;
  options.xtc_probability = 0.4f;
  EXPECT_NEAR(frequencies(options)[1], 0.6 * 0.5, 0.015);
}

TEST(Sampler, DryPenalizesWhatWouldMakeARepeatLonger) {
  const auto penalties = [](std::vector<Token> context, SamplingOptions options = {}) {
    options.dry_multiplier = 3;
    options.dry_base = 2;
    std::map<Token, int> rounded;
    for (const auto& [token, penalty] : dry_penalties(options, context))
      rounded[token] = static_cast<int>(std::lround(penalty));
    return rounded;
  };
  using Map = std::map<Token, int>;
  const std::vector<Token> text = {1, 2, 3, 4, 7, 3, 4, 8, 4, 9, 1, 2, 3, 4};
  EXPECT_EQ(penalties(text), (Map{{7, 12}, {8, 3}}));
  EXPECT_EQ(penalties(text, {.dry_allowed_length = 3}), (Map{{7, 6}}));
  EXPECT_EQ(penalties(text, {.dry_penalty_last_n = 9}), (Map{{8, 3}}));
  EXPECT_EQ(penalties(text, {.dry_breakers = {{1}, {8}}}), (Map{{7, 6}}));
  EXPECT_EQ(penalties(text, {.dry_breakers = {{1, 2}, {2, 4}}}), (Map{{7, 3}, {8, 3}}));
  EXPECT_EQ(penalties(text, {.dry_breakers = {{3}}}), Map{});
  const SamplingOptions strongest = {.dry_multiplier = 1e6f, .dry_base = 1e6f};
  EXPECT_TRUE(std::isfinite(dry_penalties(strongest, std::vector<Token>(100000, 5)).at(5)));
}

}  // namespace
}  // namespace isobit::test
