#include "formats/encode.h"

#include <cmath>

#include "formats/encoded.h"
#include "formats/random_weights.h"
#include "support/testing.h"

namespace isobit::test {
namespace {

using enum TensorType;

std::vector<float> round_trip(TensorType type, std::span<const float> weights) {
  std::vector<float> decoded(weights.size());
  decode_row(type, encoded(type, weights).data(), decoded);
  return decoded;
}

TEST(Encode, OptionValuesNameFormats) {
  EXPECT_EQ(requant_type("q4_0_64"), q4_0_64);
  EXPECT_EQ(requant_type("Q8_0"), q8_0);
  EXPECT_EQ(requant_type("none"), std::nullopt);
  EXPECT_EQ(embedding_type("q8_0_c"), q8_0_c);
  EXPECT_FAILS(requant_type("f16"),
               "'f16' (known: none, r8, q16, q8_0, q4_0, q4_0_64, q4_0_128, q4_0_c)");
  EXPECT_FAILS(embedding_type(""), "(known: f16, q8_0, q8_0_c, q4_0_128, q4_0_c)");
}

TEST(Encode, ARowHoldsOneScaleForEachRun) {
  EXPECT_EQ(row_bytes(q4_0, 160), 80 + 2 * 5);
  EXPECT_EQ(row_bytes(q4_0_64, 160), 80 + 2 * 3);
  EXPECT_EQ(row_bytes(q4_0_128, 160), 80 + 2 * 2);
  EXPECT_EQ(row_bytes(q4_0_c, 160), 80 + 2);
  EXPECT_EQ(row_bytes(q8_0_c, 160), 160 + 2);
}

TEST(Encode, EachRunIsRoundedToItsOwnScale) {
  constexpr int kColumns = 352;
  const std::tuple<TensorType, int, float> cases[] = {{q8_0, 32, 127},    {q8_0_c, kColumns, 127},
                                                      {q4_0, 32, 8},      {q4_0_64, 64, 8},
                                                      {q4_0_128, 128, 8}, {q4_0_c, kColumns, 8}};
  Random random(1);
  for (const auto& [type, length, steps] : cases) {
    std::vector<float> weights = random_floats(random, kColumns, 0.9f);
    const auto size_at = [run = length](int i) { return std::ldexp(1.0f, i / run - 4); };
    for (int i = 0; i < kColumns; ++i)
      weights[i] = (i % length == 9 ? steps : weights[i] * steps) * size_at(i);
    const std::vector<float> decoded = round_trip(type, weights);
    for (int i = 0; i < kColumns; ++i) {
      EXPECT_EQ(decoded[i], std::round(weights[i] / size_at(i)) * size_at(i))
          << type_info(type).name << " " << i;
    }
  }
}

TEST(Encode, TiesAndOppositeExtremesArePinned) {
  std::vector<float> weights(64);
  weights[1] = 8;
  weights[40] = -8;
  weights[41] = 2.5f;
  const std::vector<float> decoded = round_trip(q4_0_c, weights);
  EXPECT_EQ(decoded[1], 8);
  EXPECT_EQ(decoded[40], -7);
  EXPECT_EQ(decoded[41], 2);
  weights[0] = 127;
  EXPECT_EQ(round_trip(q8_0_c, weights)[41], 3);
  EXPECT_EQ(round_trip(f16, weights), weights);
}

TEST(Encode, TinyWeightsBecomeZeroAndBadOnesAreRefused) {
  const auto row_of = [](float x) { return std::vector<float>(96, x); };
  for (const TensorType type : {f16, q8_0, q8_0_c, q4_0, q4_0_64, q4_0_128, q4_0_c}) {
    EXPECT_EQ(round_trip(type, row_of(0)), row_of(0));
    EXPECT_EQ(round_trip(type, row_of(1e-42f)), row_of(0));
    EXPECT_FAILS(encoded(type, row_of(1e8f)), "too large for");
    EXPECT_FAILS(encoded(type, row_of(quiet_nan())), "NaN or infinite");
  }
  EXPECT_FAILS(encoded(q4_0_c, std::vector<float>(40)), "multiple of 32");
  EXPECT_FAILS(encoded(q5_0, row_of(1)), "cannot make Q5_0");
}

}  // namespace
}  // namespace isobit::test
