#include "store/encoders.h"

#include <algorithm>
#include <cmath>
#include <cstring>
#include <vector>

#include "base/fail.h"
#include "store/fitted_blocks.h"
#include "store/names.h"

namespace isobit::store {
namespace {

bool store_half(uint16_t half, uint16_t infinity_bits, uint8_t* bytes) {
  std::memcpy(bytes, &half, sizeof half);
  return (half & 0x7fff) < infinity_bits;
}

bool encode_f32(const float* weight, uint8_t* bytes) {
  std::memcpy(bytes, weight, sizeof *weight);
  return true;
}

bool encode_f16(const float* weight, uint8_t* bytes) {
  return store_half(f32_to_f16(*weight), 0x7c00, bytes);
}

bool encode_bf16(const float* weight, uint8_t* bytes) {
  return store_half(f32_to_bf16(*weight), 0x7f80, bytes);
}

// The first weight of the greatest magnitude.
float extreme_of(const float* weights) {
  return *std::max_element(weights, weights + kGroupSize,
                           [](float a, float b) { return std::fabs(a) < std::fabs(b); });
}

// Writes the scale, then the codes that `write_codes(1 / scale)` makes. A scale so small that its
// inverse overflows is 0 as an f16, and its codes are left 0.
template <class WriteCodes>
bool encode_scaled(float scale, std::span<uint8_t> block, WriteCodes write_codes) {
  std::fill(block.begin(), block.end(), 0);
  const float inverse = scale == 0 ? 0 : 1 / scale;
  if (is_finite(inverse)) write_codes(inverse);
  return encode_f16(&scale, block.data());
}

bool encode_q8_0(const float* weights, uint8_t* block) {
  const float scale = std::fabs(extreme_of(weights)) / 127;
  return encode_scaled(scale, {block, 2 + kGroupSize}, [&](float inverse) {
    for (int i = 0; i < kGroupSize; ++i) {
      // Halves round away from zero.
      const float scaled = weights[i] * inverse;
      const int whole = static_cast<int>(scaled);
      block[2 + i] = whole + static_cast<int>(2 * (scaled - whole));
    }
  });
}

bool encode_q4_0(const float* weights, uint8_t* block) {
  constexpr int kHalf = kGroupSize / 2;
  return encode_scaled(extreme_of(weights) / -8, {block, 2 + kHalf}, [&](float inverse) {
    const auto code = [&](int i) {
      return std::min(15, static_cast<int>(weights[i] * inverse + 8.5f));
    };
    for (int i = 0; i < kHalf; ++i) block[2 + i] = code(i) | code(kHalf + i) << 4;
  });
}

constexpr Encoder kEncoders[] = {
    {"F32", TensorType::f32, 0, encode_f32},       {"F16", TensorType::f16, 1, encode_f16},
    {"BF16", TensorType::bf16, 32, encode_bf16},   {"Q8_0", TensorType::q8_0, 7, encode_q8_0},
    {"Q4_0", TensorType::q4_0, 2, encode_q4_0},    {"Q4_K_M", TensorType::q4_k, 15, encode_q4_k},
    {"Q5_K_M", TensorType::q5_k, 17, encode_q5_k}, {"Q6_K", TensorType::q6_k, 18, encode_q6_k},
    {"", TensorType::q5_0, 8, encode_q5_0},        {"", TensorType::q5_1, 9, encode_q5_1}};

}  // namespace

void Encoder::encode(std::span<const float> weights, uint8_t* bytes) const {
  if (!std::all_of(weights.begin(), weights.end(), [](float x) { return is_finite(x); })) {
    fail("a weight is NaN or infinite");
  }
  const TypeInfo& info = type_info(type);
  for (size_t at = 0; at < weights.size(); at += info.block_weights, bytes += info.block_bytes) {
    if (!encode_block(&weights[at], bytes)) fail("a weight is too large for ", info.name);
  }
}

const Encoder* find_encoder(std::string_view name) {
  for (const Encoder& encoder : kEncoders) {
    if (!name.empty() && encoder.name == upper_case(name)) return &encoder;
  }
  return nullptr;
}

const Encoder& encoder_named(std::string_view name) {
  if (const Encoder* encoder = find_encoder(name)) return *encoder;
  std::vector<std::string_view> known;
  for (const Encoder& encoder : kEncoders) {
    if (!encoder.name.empty()) known.push_back(encoder.name);
  }
  fail("cannot convert to ", quote(name), "; the known types are ", join(known));
}

const Encoder& encoder_of(TensorType type) {
  for (const Encoder& encoder : kEncoders) {
    if (encoder.type == type) return encoder;
  }
  fail("cannot write ", type_info(type).name);
}

}  // namespace isobit::store
