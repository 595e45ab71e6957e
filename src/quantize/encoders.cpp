#include "quantize/encoders.h"

#include <cstring>
#include <vector>

#include "base/ascii_case.h"
#include "base/fail.h"
#include "formats/encode.h"
#include "numerics/quantize.h"
#include "quantize/fitted_blocks.h"

namespace isobit {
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

bool encode_q8_0(const float* weights, uint8_t* block) {
  return encode_q8_0_groups({weights, kGroupSize}, block);
}

bool encode_q4_0(const float* weights, uint8_t* block) {
  return encode_q4_0_groups({weights, kGroupSize}, block);
}

constexpr Encoder kEncoders[] = {
    {"F32", TensorType::f32, 0, encode_f32},       {"F16", TensorType::f16, 1, encode_f16},
    {"BF16", TensorType::bf16, 32, encode_bf16},   {"Q8_0", TensorType::q8_0, 7, encode_q8_0},
    {"Q4_0", TensorType::q4_0, 2, encode_q4_0},    {"Q4_K_M", TensorType::q4_k, 15, encode_q4_k},
    {"Q5_K_M", TensorType::q5_k, 17, encode_q5_k}, {"Q6_K", TensorType::q6_k, 18, encode_q6_k},
    {"", TensorType::q5_0, 8, encode_q5_0},        {"", TensorType::q5_1, 9, encode_q5_1}};

}  // namespace

void Encoder::encode(std::span<const float> weights, uint8_t* bytes) const {
  if (largest_magnitude_bits(weights.data(), static_cast<int>(weights.size())) >= kInfinityBits) {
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

}  // namespace isobit
