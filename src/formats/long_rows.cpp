#include "formats/long_rows.h"

#include <algorithm>
#include <cstring>
#include <vector>

#include "formats/long_row_quantizer.h"

namespace isobit {

void encode_long_row(TensorType type, std::span<const float> weights, uint8_t* row) {
  using FourFloats = float __attribute__((vector_size(16)));
  const int columns = static_cast<int>(weights.size());
  std::vector<float> rotated(type == TensorType::r8 ? round_up(columns, kLongBlock) : 0);
  const float scale = long_weight_scale(
      type, LongRowQuantizer<FourFloats>::quantize(type, weights.data(), columns, rotated.data(),
                                                   row + kLongRowScaleBytes));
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
