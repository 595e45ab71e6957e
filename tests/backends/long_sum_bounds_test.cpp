// The op suite's longest rows reach the bounds of numerics/long_sums.h, and no sum overflows there.

#include <algorithm>
#include <cmath>

#include "backends/host_backends.h"
#include "backends/op_suite/op_case.h"
#include "formats/long_row_quantizer.h"
#include "formats/long_rows.h"
#include "support/testing.h"

namespace isobit::test {
namespace {

using namespace op_suite;

struct Sums {
  int64_t whole = 0;
  int64_t largest_block = 0;
  int64_t low_bytes = 0;
};

Sums sums_of(TensorType type, const uint8_t* a, const uint8_t* b) {
  const auto code = [type](const uint8_t* row, int i) -> int64_t {
    row += kLongRowScaleBytes;
    return type == TensorType::r8 ? static_cast<int8_t>(row[i])
                                  : static_cast<int16_t>(load_u16(row + 2 * i));
  };
  Sums sums;
  for (int start = 0; start < kLongestRow; start += kLongBlock) {
    int64_t block = 0;
    for (int i = start; i < start + kLongBlock; ++i) {
      const int64_t x = code(a, i);
      const int64_t y = code(b, i);
      block += x * y;
      sums.low_bytes += static_cast<int8_t>(x) * static_cast<int8_t>(y);
    }
    sums.whole += block;
    sums.largest_block = std::max(sums.largest_block, block);
  }
  return sums;
}

// Checks each row of the case times itself and its opposite. Returns the largest of each sum.
Sums check_extremes(TensorType type) {
  Sums most;
  for_each_long_sum_case([&](const OpCase& c) {
    const Weight& weight = c.graph.weights[0];
    if (weight.type != type || weight.columns != kLongestRow) return;
    std::vector<std::vector<float>> results;
    for (const auto& backend : host_backends()) results.push_back(run_case(*backend, c));
    // The last step's tokens are the weights' rows, so they have the same codes.
    const size_t last_step = results[0].size() - weight.rows * weight.rows;
    for (int token = 0; token < weight.rows; token += 2) {
      for (const int row : {token, token + 1}) {
        const Sums sums = sums_of(type, weight.row(row), weight.row(token));
        const float scale = float_from_bits(load_u32(weight.row(row)));
        const float expected =
            static_cast<float>(sums.whole) * scale * (scale / long_weight_scale(type, 1));
        for (const auto& each : results)
          EXPECT_EQ(each[last_step + token * weight.rows + row], expected) << token << ", " << row;
        most = {std::max(most.whole, sums.whole), std::max(most.largest_block, sums.largest_block),
                std::max(most.low_bytes, sums.low_bytes)};
      }
    }
  });
  return most;
}

TEST(LongSumBounds, R8ReachesTheLargestSum) {
  const Sums most = check_extremes(TensorType::r8);
  EXPECT_EQ(most.whole, int64_t{kLongestRow} * 127 * 127);
  EXPECT_LE(most.whole, INT32_MAX);
}

TEST(LongSumBounds, Q16ReachesTheNormInEveryBlock) {
  const Sums most = check_extremes(TensorType::q16);
  EXPECT_GT(std::sqrt(most.largest_block), kBlockNorm + 4);
  EXPECT_LE(std::sqrt(most.largest_block), kMostBlockNorm);
  // A sum kept in 32 bits would be far off.
  EXPECT_GT(most.whole, int64_t{1000} * INT32_MAX);
  EXPECT_GT(most.low_bytes, int64_t{kLongestRow - 2 * kLongBlock} * 128 * 128);
}

}  // namespace
}  // namespace isobit::test
