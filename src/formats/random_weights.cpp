#include "formats/random_weights.h"

#include <algorithm>
#include <cmath>
#include <cstring>

#include "formats/encode.h"
#include "formats/formats.h"
#include "formats/long_rows.h"

namespace isobit {
namespace {

// `offset` is left out where the format has none.
template <class Format>
void put_scales(uint8_t* block, uint16_t scale, uint16_t offset) {
  using enum TensorType;
  if constexpr (Format::kType == iq1_m) {
    for (int i = 0; i < 4; ++i) block[49 + 2 * i] = (block[49 + 2 * i] & 15) | scale >> 4 * i << 4;
  } else {
    constexpr bool kAtEnd = Format::kType == q2_k || Format::kType == q3_k || Format::kType == q6_k;
    constexpr int kSize = Format::kScaleIsExponent ? 1 : Format::kHasOffset ? 4 : 2;
    const uint16_t halves[] = {scale, offset};
    std::memcpy(block + (kAtEnd ? Format::kBytes - kSize : 0), halves, kSize);
  }
}

template <class Format>
void make_block(Random& random, float deviation, uint8_t* block) {
  const auto put = [&](int at, auto value) { std::memcpy(block + at, &value, sizeof value); };
  if constexpr (Format::kQuantized) {
    std::generate_n(block, Format::kBytes, [&] { return static_cast<uint8_t>(random()); });
    constexpr int kSubScale = std::min(48, Format::kLargestSubScale * 3 / 4 + 1);
    constexpr int kCodes = code_bounds<Format>().largest - code_bounds<Format>().smallest + 1;
    const float scale = deviation / (0.3f * kCodes * kSubScale * Format::kUnit);
    const float sign = random() % 2 == 0 ? 1 : -1;
    const float varied = scale * uniform(random, 0.5f, 1.5f);
    // K-quants subtract their offset and the others add it.
    const float centre = sign * scale * kCodes / (kSubScale == 1 ? -2 : 2);
    put_scales<Format>(
        block, Format::kScaleIsExponent ? (bits_of(varied) >> 23) + 1 : f32_to_f16(sign * varied),
        f32_to_f16(centre));
  } else {
    const float weight = uniform(random, -1.7f, 1.7f) * deviation;
    if (Format::kType == TensorType::f32) put(0, weight);
    if (Format::kType == TensorType::f16) put(0, f32_to_f16(weight));
    if (Format::kType == TensorType::bf16) put(0, f32_to_bf16(weight));
  }
}

}  // namespace

float uniform(Random& random, float low, float high) {
  return low + (high - low) * static_cast<float>(random() >> 40) * 0x1p-24f;
}

std::vector<float> random_floats(Random& random, size_t count, float magnitude) {
  std::vector<float> values(count);
  for (float& value : values) value = uniform(random, -1, 1) * magnitude;
  return values;
}

std::vector<uint8_t> random_weights(Random& random, TensorType type, int rows, int columns) {
  std::vector<uint8_t> bytes(row_bytes(type, columns) * rows);
  const float deviation = 1 / std::sqrt(static_cast<float>(columns));
  if (type_info(type).blocks_per_scale > 1 || has_long_rows(type)) {
    for (size_t at = 0; at < bytes.size(); at += bytes.size() / rows) {
      const float magnitude = uniform(random, 1, 2.5f) * deviation;
      encode_row(type, random_floats(random, columns, magnitude), &bytes[at]);
    }
    return bytes;
  }
  visit_format(type, [&]<class Format>(Format) {
    // A huge matrix repeats, with a period that no row length divides.
    constexpr size_t kPeriod = ((size_t{8} << 20) / Format::kBytes | 1) * Format::kBytes;
    for (size_t at = 0; at < std::min(kPeriod, bytes.size()); at += Format::kBytes) {
      make_block<Format>(random, deviation, &bytes[at]);
    }
    for (size_t at = kPeriod; at < bytes.size(); at += kPeriod) {
      std::copy_n(bytes.begin(), std::min(kPeriod, bytes.size() - at), &bytes[at]);
    }
  });
  return bytes;
}

std::vector<uint8_t> scale_bits(TensorType type, int columns) {
  std::vector<uint8_t> mask(row_bytes(type, columns));
  visit_format(type, [&]<class Format>(Format) {
    if constexpr (Format::kQuantized) {
      const size_t stride = row_bytes(type, int64_t{Format::kWeights} * Format::kBlocksPerScale);
      for (size_t at = 0; at < mask.size(); at += stride)
        put_scales<Format>(&mask[at], 0xffff, 0xffff);
    } else {
      std::fill(mask.begin(), mask.end(), 0xff);
    }
  });
  return mask;
}

}  // namespace isobit
