#include "formats/long_rows.h"

#include <algorithm>
#include <cmath>
#include <cstring>

#include "base/arithmetic.h"
#include "formats/encoded.h"
#include "formats/random_weights.h"
#include "numerics/long_sums.h"
#include "support/testing.h"

namespace isobit::test {
namespace {

using enum TensorType;

bool has_only_zero_codes(const std::vector<uint8_t>& row) {
  return std::all_of(row.begin() + kLongRowScaleBytes, row.end(), [](int x) { return x == 0; });
}

// The root mean square of the error, over that of the weights.
double round_trip_error(TensorType type, const std::vector<float>& weights) {
  std::vector<float> decoded(weights.size());
  decode_row(type, encoded(type, weights).data(), decoded);
  double errors = 0;
  double squares = 0;
  for (size_t i = 0; i < weights.size(); ++i) {
    errors += std::pow(decoded[i] - weights[i], 2);
    squares += std::pow(weights[i], 2);
  }
  return std::sqrt(errors / squares);
}

template <class Code>
std::vector<uint8_t> by_definition(std::vector<float> weights, float unit) {
  const int count = round_up(static_cast<int>(weights.size()), kLongBlock);
  weights.resize(count);
  std::vector<Code> codes(count);
  const float scale = quantize_long_row(weights.data(), count, codes.data()) * unit;
  std::vector<uint8_t> bytes(sizeof scale + count * sizeof(Code));
  std::memcpy(bytes.data(), &scale, sizeof scale);
  std::memcpy(&bytes[sizeof scale], codes.data(), count * sizeof(Code));
  return bytes;
}

TEST(LongRows, TheVectorEncoderGivesTheDefinitionsBytes) {
  Random random(1);
  for (const int columns : {1, 3, 127, 128, 129, 576, 4096}) {
    for (const float magnitude : {1.0f, 0x1.1p-60f, 0x1p-64f, 1e18f, 1e38f}) {
      std::vector<float> weights = random_floats(random, columns, magnitude);
      for (const float factor : {1.0f, 50.0f}) {
        weights[columns / 2] *= factor;
        EXPECT_EQ(encoded(r8, weights), by_definition<int8_t>(weights, kRotatedWeightUnit));
        EXPECT_EQ(encoded(q16, weights), by_definition<int16_t>(weights, 1));
      }
    }
  }
}

TEST(LongRows, TheRotationIsOrthogonalAndSpreadsEveryElement) {
  std::vector<std::vector<float>> images(kLongBlock, std::vector<float>(kLongBlock));
  for (int i = 0; i < kLongBlock; ++i) {
    images[i][i] = 1;
    rotate_block(images[i].data());
    for (const float x : images[i]) ASSERT_EQ(std::abs(x), 1);
    for (int j = 0; j <= i; ++j) {
      float dot = 0;
      for (int k = 0; k < kLongBlock; ++k) dot += images[i][k] * images[j][k];
      ASSERT_EQ(dot * kRotatedWeightUnit, i == j ? 1 : 0);
    }
  }
}

TEST(LongRows, TheSignsKeepAMeanFromGathering) {
  std::vector<float> rotated(kLongBlock, 1);
  std::vector<float> without_signs = rotated;
  rotate_block(rotated.data());
  hadamard(without_signs.data());
  EXPECT_EQ(without_signs[0], kLongBlock);
  EXPECT_LT(largest_magnitude_bits(rotated.data(), kLongBlock), bits_of(kLongBlock / 3.0f));
}

TEST(LongRows, RoundTripErrorsAreSmallEvenWithAnOutlier) {
  Random random(2);
  for (const int columns : {576, 4096}) {
    std::vector<float> weights = random_floats(random, columns);
    EXPECT_LT(round_trip_error(r8, weights), 0.01);
    EXPECT_GT(round_trip_error(r8, weights), 0.005);
    EXPECT_LT(round_trip_error(q16, weights), 1e-4);
    weights[70] = 30;
    EXPECT_LT(round_trip_error(r8, weights), 0.02);
    EXPECT_LT(round_trip_error(q16, weights), 5e-4);
  }
  // One scale for a row is not enough without the rotation.
  std::vector<float> weights = random_floats(random, 4096);
  weights[70] = 30;
  std::vector<int16_t> codes(weights.size());
  const float step = quantize_by_largest(weights.data(), 4096, kInt8Bound, codes.data());
  EXPECT_GT(step / 2, 5 * round_trip_error(r8, weights));
}

TEST(LongRows, ARowIsPaddedWithZeros) {
  EXPECT_EQ(row_bytes(r8, 576), 4 + 640);
  EXPECT_EQ(row_bytes(q16, 128), 4 + 2 * 128);
  Random random(3);
  const std::vector<float> weights = random_floats(random, 130);
  std::vector<float> padded = weights;
  padded.resize(256);
  for (const TensorType type : kLongRowTypes) {
    EXPECT_EQ(encoded(type, weights), encoded(type, padded));
    std::vector<float> decoded(131, 7);
    decode_row(type, encoded(type, weights).data(), std::span(decoded).first(130));
    EXPECT_NEAR(decoded[129], weights[129], 0.02);
    EXPECT_EQ(decoded[130], 7);
  }
}

TEST(LongRows, TinyRowsAreZeroAndBadOnesNaN) {
  for (const TensorType type : kLongRowTypes) {
    for (const float x : {0.0f, 1e-42f, 1e-21f, infinity(), quiet_nan()}) {
      std::vector<float> weights(200, is_finite(x) ? x : 1);
      weights[150] = x;
      const std::vector<uint8_t> row = encoded(type, weights);
      EXPECT_TRUE(has_only_zero_codes(row));
      EXPECT_EQ(load_u32(row.data()), is_finite(x) ? 0 : bits_of(quiet_nan())) << x;
    }
    EXPECT_FALSE(has_only_zero_codes(encoded(type, std::vector<float>(200, 1e-17f))));
  }
}

}  // namespace
}  // namespace isobit::test
