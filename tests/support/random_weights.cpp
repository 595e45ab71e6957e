#include "support/random_weights.h"

#include <algorithm>
#include <cmath>
#include <cstring>

#include "formats/formats.h"

namespace isobit::test {
namespace {

template <class Format>
void make_block(Random& random, float deviation, uint8_t* block) {
  const auto put = [&](int at, auto value) { std::memcpy(block + at, &value, sizeof value); };
  if constexpr (Format::kQuantized) {
    std::generate_n(block, Format::kBytes, [&] { return static_cast<uint8_t>(random()); });
    constexpr int kSubScale = Format::kSubScales == SubScales::none ? 1 : 48;
    const float scale = deviation / (0.3f * (1 << Format::kBits) * kSubScale);
    const float sign = random() % 2 == 0 ? 1 : -1;
    put(Format::kType == TensorType::q6_k ? 208 : 0,
        f32_to_f16(sign * scale * uniform(random, 0.5f, 1.5f)));
    // K-quants subtract their offset and the others add it.
    const float centre = sign * scale * (1 << Format::kBits) / (kSubScale == 1 ? -2 : 2);
    if (Format::kHasOffset) put(2, f32_to_f16(centre));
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
  visit_format(type, [&]<class Format>(Format) {
    // A huge matrix repeats, with a period that no row length divides.
    constexpr size_t kPeriod = ((size_t{8} << 20) / Format::kBytes | 1) * Format::kBytes;
    for (size_t at = 0; at < std::min(kPeriod, bytes.size()); at += Format::kBytes) {
      make_block<Format>(random, 1 / std::sqrt(static_cast<float>(columns)), &bytes[at]);
    }
    for (size_t at = kPeriod; at < bytes.size(); at += kPeriod) {
      std::copy_n(bytes.begin(), std::min(kPeriod, bytes.size() - at), &bytes[at]);
    }
  });
  return bytes;
}

}  // namespace isobit::test
