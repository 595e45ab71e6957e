#include "backends/cpu/long_panels.h"

#include <algorithm>
#include <cstring>
#include <numeric>

#include "formats/long_row_quantizer.h"
#include "formats/long_rows.h"

namespace isobit::cpu {
namespace {

void prefetch(const uint8_t* start, size_t bytes) {
  for (size_t at = 0; at < bytes; at += kLineBytes) __builtin_prefetch(start + at, 0, 2);
}

// Returns the scale.
float read_codes(const Weight& weight, int row, const LongKernels& kernels, float* floats,
                 uint8_t* codes) {
  const uint8_t* source = weight.row(row);
  if (!weight.file_type) {
    std::memcpy(codes, source + kLongRowScaleBytes, long_code_bytes(weight.type, weight.columns));
    return float_from_bits(load_u32(source));
  }
  if (weight.file_type == TensorType::f16) {
    kernels.decode_f16(source, weight.columns, floats);
  } else {
    decode_row(weight.stored_type(), source, std::span(floats, weight.columns));
  }
  return long_weight_scale(weight.type,
                           kernels.quantize(weight.type, floats, weight.columns, floats, codes));
}

// Four words of four rows at a time.
void interleave_rows(const uint8_t* rows, size_t stride, size_t words, uint8_t* panel) {
  using Four = uint32_t __attribute__((vector_size(16)));
  for (size_t word = 0; word < words; word += 4) {
    for (int row = 0; row < kPanelRows; row += 4) {
      Four x[4];
      for (int i = 0; i < 4; ++i) std::memcpy(&x[i], rows + (row + i) * stride + 4 * word, 16);
      for (int round = 0; round < 2; ++round) {
        const Four zipped[] = {__builtin_shufflevector(x[0], x[2], 0, 4, 1, 5),
                               __builtin_shufflevector(x[0], x[2], 2, 6, 3, 7),
                               __builtin_shufflevector(x[1], x[3], 0, 4, 1, 5),
                               __builtin_shufflevector(x[1], x[3], 2, 6, 3, 7)};
        for (int i = 0; i < 4; ++i) x[i] = zipped[i];
      }
      for (int i = 0; i < 4; ++i) std::memcpy(panel + long_word_offset(word + i, row), &x[i], 16);
    }
  }
}

}  // namespace

void pack_long_panels(const Weight& weight, int first_row, int count, const LongKernels& kernels,
                      uint8_t* panels) {
  const size_t bytes = long_code_bytes(weight.type, weight.columns);
  // An odd number of lines, so that the rows fall in different sets of the cache.
  const size_t stride = bytes + kLineBytes;
  const size_t source_bytes = row_bytes(weight.stored_type(), weight.columns);
  std::vector<float> floats(round_up(weight.columns, kLongBlock));
  std::vector<uint8_t> rows(kPanelRows * stride);
  for (int first = 0; first < count; first += kPanelRows) {
    if (count - first < kPanelRows) std::ranges::fill(rows, 0);
    LongPanelHeader header = {};
    for (int row = 0; row < std::min(kPanelRows, count - first); ++row) {
      uint8_t* codes = &rows[row * stride];
      // The source two rows on, and this row's share of the panel.
      if (const int ahead = first_row + first + row + 2; ahead < weight.rows)
        prefetch(weight.row(ahead), source_bytes);
      prefetch(panels + row * bytes, bytes);
      header.scales[row] =
          read_codes(weight, first_row + first + row, kernels, floats.data(), codes);
      if (weight.type != TensorType::r8) continue;
      const auto* signed_codes = reinterpret_cast<const int8_t*>(codes);
      header.code_sums[row] = std::accumulate(signed_codes, signed_codes + bytes, 0);
    }
    std::memcpy(panels, &header, sizeof header);
    interleave_rows(rows.data(), stride, bytes / 4, panels);
    panels += long_panel_bytes(weight.type, weight.columns);
  }
}

void decode_long_panel_row(TensorType type, const uint8_t* panel, int row, std::span<float> out) {
  std::vector<uint32_t> words(row_bytes(type, std::ssize(out)) / 4);
  static_assert(kLongRowScaleBytes == 4);
  words[0] = bits_of(reinterpret_cast<const LongPanelHeader*>(panel)->scales[row]);
  for (size_t i = 1; i < words.size(); ++i)
    words[i] = load_u32(panel + long_word_offset(i - 1, row));
  decode_long_row(type, reinterpret_cast<const uint8_t*>(words.data()), out);
}

}  // namespace isobit::cpu
