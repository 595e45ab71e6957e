// Blocks built from each format's description. tests/cli/test_formats.py checks whole tensors
// against the gguf package.

#include <cmath>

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

TEST(Formats, ARowOfEveryF16DecodesAsEachDoesAlone) {
  std::vector<uint16_t> halves(1 << 16);
  for (size_t i = 0; i < halves.size(); ++i) halves[i] = i;
  std::vector<float> decoded(halves.size());
  decode_row(TensorType::f16, reinterpret_cast<const uint8_t*>(halves.data()), decoded);
  for (const uint16_t half : halves) ASSERT_EQ(bits_of(decoded[half]), bits_of(f16_to_f32(half)));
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
  EXPECT_EQ(weight_at(q2_k, 177, {{81, kHalfTwo}, {83, kHalfOne}, {11, 0x57}, {65, 0x0c}}),
            2 * 7 * 3 - 5);
  EXPECT_EQ(weight_at(q3_k, 33, {{109, kHalfTwo}, {98, 0x03}, {1, 0x02}, {33, 0x08}}),
            2 * (3 - 32) * (6 - 4));
  EXPECT_EQ(weight_at(iq4_nl, 17, {{1, kHalfTwo}, {3, 0xf0}}), 2 * 113);
  EXPECT_EQ(weight_at(iq4_xs, 32, {{1, kHalfTwo}, {2, 0x0c}, {4, 0x10}}), 2 * (49 - 32) * -127);
  // One stored sign makes the eighth negative too.
  EXPECT_EQ(weight_at(iq2_xxs, 7, {{1, kHalfTwo}, {6, 0x01}, {9, 0x30}}), 2 * 0.875 * -8);
  EXPECT_EQ(weight_at(iq1_s, 0, {{1, kHalfTwo}, {35, 0x90}}), 2 * 3 * -1.125);
}

TEST(Formats, Mxfp4ScalesRunFromSubnormalToOverflow) {
  for (int exponent = 0; exponent < 256; ++exponent) {
    const std::initializer_list<std::pair<int, uint8_t>> bytes = {{0, exponent}, {1, 0xf1}};
    EXPECT_EQ(weight_at(TensorType::mxfp4, 0, bytes), std::ldexp(1.0f, exponent - 128));
    EXPECT_EQ(weight_at(TensorType::mxfp4, 16, bytes), std::ldexp(-12.0f, exponent - 128));
  }
}

TEST(Formats, OthersAreRefusedByName) {
  EXPECT_EQ(tensor_type_from_id(12), TensorType::q4_k);
  EXPECT_FAILS(tensor_type_from_id(40), "NVFP4 is not supported");
  EXPECT_FAILS(tensor_type_from_id(static_cast<uint32_t>(TensorType::q4_0_c)), "not supported");
  EXPECT_FAILS(tensor_type_from_id(999), "id 999");
}

}  // namespace
}  // namespace isobit::test
