#include <array>
#include <cmath>

#include "numerics/attention.h"
#include "numerics/half.h"
#include "numerics/recurrence.h"
#include "numerics/rope.h"
#include "numerics/sampling.h"
#include "support/random_model.h"
#include "support/testing.h"

namespace isobit::test {
namespace {

TEST(Half, EveryValueRoundTripsAndMidpointsGoToEven) {
  for (uint16_t half = 0; half < 0x7c00; ++half) {
    const float value = f16_to_f32(half);
    const int exponent = half >> 10;
    ASSERT_EQ(value,
              std::ldexp((half & 1023) + (exponent > 0 ? 1024 : 0), std::max(exponent, 1) - 25));
    ASSERT_EQ(f32_to_f16(-value), half | 0x8000);
    const float middle = (value + (half == 0x7bff ? 65536 : f16_to_f32(half + 1))) / 2;
    ASSERT_EQ(f32_to_f16(middle), half + half % 2);
    ASSERT_EQ(f32_to_f16(std::nextafter(middle, 0.0f)), half);
    ASSERT_EQ(f32_to_f16(std::nextafter(middle, 1e9f)), half + 1);
  }
  EXPECT_TRUE(std::isnan(f16_to_f32(f32_to_f16(quiet_nan()))));
  EXPECT_EQ(f32_to_bf16(float_from_bits(0x3f808000)), 0x3f80);
  EXPECT_EQ(f32_to_bf16(float_from_bits(0x3f818000)), 0x3f82);
  EXPECT_TRUE(std::isnan(bf16_to_f32(f32_to_bf16(float_from_bits(0x7f800001)))));
}

TEST(Functions, AreAccurate) {
  Random random(1);
  for (int i = 0; i < 100000; ++i) {
    const float x = uniform(random, -63, 63);
    ASSERT_NEAR(power_of_two(x) / std::exp2(double{x}), 1, 2e-7) << x;
    const float positive = i % 2 == 0 ? std::exp2(x) : 1 + x * 1e-4f;
    ASSERT_NEAR(natural_log(positive), std::log(double{positive}),
                3e-7 * std::abs(std::log(positive)));
    const double silu = x / 4 / (1 + std::exp(-x / 4.0));
    ASSERT_NEAR(activate<Activation::silu>(x / 4, 1.0f), silu, 2e-6 * std::abs(silu)) << x;
  }
}

TEST(Functions, ActivationsAreAccurateAndKeepNaN) {
  Random random(1);
  for (int i = 0; i < 100000; ++i) {
    const float x = uniform(random, -1, 1) * (i % 2 == 0 ? 8.0f : 40.0f);
    const double wide = x;
    const double bound = 3e-7 * std::max(1.0, std::abs(wide));
    const double inner = std::sqrt(2 / M_PI) * (wide + 0.044715 * wide * wide * wide);
    ASSERT_NEAR(activate<Activation::gelu_tanh>(x, 1.0f), wide * (1 + std::tanh(inner)) / 2, bound)
        << x;
    ASSERT_NEAR(activate<Activation::gelu_erf>(x, 1.0f), wide * std::erfc(-wide / M_SQRT2) / 2,
                bound)
        << x;
    ASSERT_NEAR(activate<Activation::sigmoid>(x, 1.0f), 1 / (1 + std::exp(-wide)), 2e-7) << x;
    ASSERT_NEAR(activate<Activation::soft_cap>(x, 1.0f, 30), 30 * std::tanh(wide / 30), 6e-6) << x;
    ASSERT_NEAR(softplus(x) / std::log1p(std::exp(wide)), 1, 3e-6) << x;
  }
  EXPECT_TRUE(std::isnan(activate<Activation::sigmoid>(quiet_nan(), 1.0f)));
  EXPECT_TRUE(std::isnan(activate<Activation::soft_cap>(infinity(), 1.0f, 30)));
  EXPECT_TRUE(std::isnan(activate<Activation::clamped_silu>(1.0f, quiet_nan(), 7)));
}

TEST(Functions, PowersOfTwoAreExactAndNeverSubnormal) {
  for (int n = -200; n <= 0; ++n) {
    const auto x = static_cast<float>(n);
    EXPECT_EQ(power_of_two(x), n > -64 ? std::ldexp(1.0f, n) : 0);
    EXPECT_EQ(whole_power_of_two(x), power_of_two(x));
  }
  EXPECT_EQ(power_of_two(-infinity()), 0);
  EXPECT_EQ(activate<Activation::silu>(1e30f, 1.0f), 1e30f);
  EXPECT_TRUE(std::isnan(activate<Activation::silu>(quiet_nan(), 1.0f)));
}

TEST(Rope, IsAccurateAtPositionOneMillion) {
  for (const double base : {1.0, 1e4, 5e5, 1e9}) {
    for (int pair = 0; pair < 64; ++pair) {
      const long double frequency = std::pow(static_cast<long double>(base), -pair / 64.0L);
      const double turns = fractional_power(base, -pair / 64.0) / kTwoPi;
      for (const int position : {0, 1, 4097, 1000000}) {
        const Rotation rotation = rotation_at(position, turns, 1);
        ASSERT_NEAR(rotation.cos, std::cos(frequency * position), 4e-8);
        ASSERT_NEAR(rotation.sin, std::sin(frequency * position), 4e-8);
      }
    }
  }
}

TEST(Quantize, RoundsTiesToEvenAndPinsTheEdges) {
  int16_t codes[4];
  const auto quantize = [&](std::array<float, 4> x) {
    return quantize_by_largest(x.data(), 4, kInt8Bound, codes);
  };
  const auto result = [&] { return std::vector<int>(codes, codes + 4); };
  EXPECT_EQ(quantize({-127, 0.5f, 1.5f, -2.5f}), 1);
  EXPECT_EQ(result(), (std::vector{-127, 0, 2, -2}));
  EXPECT_EQ(quantize({0x1.fp-61f, 0, 0, 0}), 0);
  EXPECT_EQ(result(), std::vector<int>(4));
  EXPECT_GT(quantize({0x1p-60f, 0, 0, 0}), 0);
  for (const float bad : {infinity(), quiet_nan()}) {
    EXPECT_TRUE(std::isnan(quantize({1, bad, 2, 3})));
    EXPECT_EQ(result(), std::vector<int>(4));
  }
}

TEST(Quantize, AHeadsCodesHaveTheSameNormAtAnyMagnitude) {
  Random random(2);
  for (const float magnitude : {1e-17f, 1.0f, 3e38f}) {
    const std::vector<float> x = random_floats(random, kMaxHeadSize, magnitude);
    int16_t codes[kMaxHeadSize];
    const float scale = quantize_by_norm(x.data(), kMaxHeadSize, codes);
    double squares = 0;
    for (int i = 0; i < kMaxHeadSize; ++i) {
      squares += codes[i] * codes[i];
      ASSERT_NEAR(double{scale} * codes[i], x[i], 0.51 * scale);
    }
    EXPECT_NEAR(std::sqrt(squares), kHeadNorm, 12);
  }
}

TEST(Sampling, NoiseIsFiniteAndBounded) {
  EXPECT_NEAR(gumbel_from_bits(0), -2.8115, 1e-4);
  EXPECT_NEAR(gumbel_from_bits((1 << 23) - 1), 16.6355, 1e-4);
  EXPECT_LT(gumbel_from_bits((1 << 23) - 1), kLargestNoise);
}

TEST(Sampling, RanksByLogitThenLowestId) {
  EXPECT_GT(rank_key(9, -1), rank_key(1, -2));
  EXPECT_GT(rank_key(1, -0.0f), rank_key(2, 0.0f));
  EXPECT_EQ(ranked_logit(rank_key(7, -3.5f)), -3.5f);
  EXPECT_EQ(ranked_id(rank_key(7, -3.5f)), 7);
}

}  // namespace
}  // namespace isobit::test
