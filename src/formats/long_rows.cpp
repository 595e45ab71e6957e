#include "formats/long_rows.h"

#include <algorithm>
#include <cstring>
#include <vector>

#include "base/arithmetic.h"
#include "numerics/long_sums.h"

namespace isobit {

void encode_long_row(TensorType type, std::span<const float> weights, uint8_t* row) {
  const int count = round_up(static_cast<int>(weights.size()), kLongBlock);
  std::vector<float> padded(count);
  std::ranges::copy(weights, padded.begin());
  uint8_t* codes = row + kLongRowScaleBytes;
  const float scale =
      type == TensorType::r8
          ? quantize_long_row(padded.data(), count, reinterpret_cast<int8_t*>(codes)) *
                kRotatedWeightUnit
          : quantize_long_row(padded.data(), count, reinterpret_cast<int16_t*>(codes));
  std::memcpy(row, &scale, sizeof scale);
}

void decode_long_row(TensorType type, const uint8_t* row, std::span<float> weights) {
  const float scale = float_from_bits(load_u32(row));
  const uint8_t* codes = row + kLongRowScaleBytes;
  for (size_t start = 0; start < weights.size(); start += kLongBlock) {
    float block[kLongBlock];
    for (size_t i = 0; i < kLongBlock; ++i) {
      block[i] = type == TensorType::r8 ? static_cast<int8_t>(codes[start + i])
                                        : static_cast<int16_t>(load_u16(codes + 2 * (start + i)));
    }
    if (type == TensorType::r8) {
      // Exact, since the codes are small whole numbers.
      hadamard(block);
      for (int i = 0; i < kLongBlock; ++i) block[i] = with_rotation_sign(block[i], i);
    }
    for (size_t i = 0; i < std::min<size_t>(kLongBlock, weights.size() - start); ++i)
      weights[start + i] = block[i] * scale;
  }
}

}  // namespace isobit
