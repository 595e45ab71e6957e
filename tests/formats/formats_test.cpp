// Blocks built from each format's description. tests/cli/test_formats.py checks whole tensors
// against the gguf package.

#include "formats/tensor_type.h"
#include "support/testing.h"

namespace isobit::test {
namespace {

constexpr uint8_t kHalfTwo = 0x40;  // the high byte of 2 in f16
constexpr uint8_t kHalfOne = 0x3c;

float weight_at(TensorType type, int index, std::initializer_list<std::pair<int, uint8_t>> bytes) {
  std::vector<uint8_t> block(type_info(type).block_bytes);
  for (const auto& [at, byte] : bytes) block.at(at) = byte;
  std::vector<float> weights(type_info(type).block_weights);
  decode_row(type, block.data(), weights);
  return weights.at(index);
}

TEST(Formats, DecodeTheirFields) {
  using enum TensorType;
  EXPECT_EQ(weight_at(f32, 0, {{3, 0xc0}}), -2);
  EXPECT_EQ(weight_at(f16, 0, {{1, kHalfOne}}), 1);
  EXPECT_EQ(weight_at(bf16, 0, {{0, 0xc0}, {1, 0x3f}}), 1.5);
  EXPECT_EQ(weight_at(q8_0, 31, {{1, kHalfTwo}, {33, 0x80}}), 2 * -128);
  EXPECT_EQ(weight_at(q4_0, 17, {{1, kHalfTwo}, {3, 0xf0}}), 2 * (15 - 8));
  EXPECT_EQ(weight_at(q4_1, 1, {{1, kHalfTwo}, {3, kHalfOne}, {5, 0x03}}), 2 * 3 + 1);
  EXPECT_EQ(weight_at(q5_0, 17, {{1, kHalfTwo}, {4, 0x02}, {7, 0x30}}), 2 * (19 - 16));
  EXPECT_EQ(weight_at(q5_1, 0, {{1, kHalfTwo}, {3, kHalfOne}, {4, 1}, {8, 2}}), 2 * 18 + 1);
  // Group 5 takes the top bits of its sub-scale and sub-minimum from the bytes of group 1.
  EXPECT_EQ(weight_at(q4_k, 160,
                      {{1, kHalfTwo}, {3, kHalfOne}, {5, 0x40}, {9, 0x80}, {13, 0x21}, {80, 0x70}}),
            2 * 17 * 7 - 34);
  EXPECT_EQ(weight_at(q5_k, 33, {{1, kHalfTwo}, {5, 3}, {17, 0x02}, {49, 0x10}}), 2 * 3 * 17);
  EXPECT_EQ(weight_at(q6_k, 225, {{209, kHalfTwo}, {206, 0xfd}, {97, 0x50}, {161, 0xc0}}),
            2 * -3 * (53 - 32));
}

TEST(Formats, OthersAreRefusedByName) {
  EXPECT_EQ(tensor_type_from_id(12), TensorType::q4_k);
  EXPECT_FAILS(tensor_type_from_id(23), "IQ4_XS is not supported");
  EXPECT_FAILS(tensor_type_from_id(999), "id 999");
}

}  // namespace
}  // namespace isobit::test
