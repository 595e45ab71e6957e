#include "backends/gpu/plan/packing.h"

#include <cstring>

#include "backends/gpu/plan/long_layout.h"
#include "formats/long_rows.h"

namespace isobit::gpu {
namespace {

// Adds `count` bits of each byte of 16 to the same word of four lanes.
ISOBIT_INLINE void add_bits(uint8_t* word, int lane_bytes, const uint32_t (&codes)[4], int from,
                            int count, int to) {
  for (const uint32_t four : codes) {
    uint32_t bits = 0;
    std::memcpy(&bits, word, sizeof bits);
    bits |= (four >> from & ((1u << count) - 1) * 0x01010101) << to;
    std::memcpy(word, &bits, sizeof bits);
    word += lane_bytes;
  }
}

// What pack_codes does for 16 weights of a row, but by words.
template <class Format>
void pack_half_group(const uint8_t* stored, CodePlace place, uint8_t* step) {
  constexpr int kLow = kLowBits<Format>;
  uint32_t codes[4];
  std::memcpy(codes, stored, sizeof codes);
  for (uint32_t& four : codes) four ^= Format::kZero * 0x01010101u;
  if constexpr (Format::kHasLevels) {
    for (int lane = 0; lane < 4; ++lane) {
      const uint32_t paired = codes[lane] | codes[lane] >> 4;
      step[place.high + lane * kVectorBytes] = paired;
      step[place.high + lane * kVectorBytes + 1] = paired >> 16;
    }
  } else {
    add_bits(step + place.high, kVectorBytes, codes, kLow, Format::kBits - kLow, place.high_shift);
    if constexpr (kLow > 0)
      add_bits(step + place.low, kLow * kHalfVectorBytes, codes, 0, kLow, place.low_shift);
  }
}

template <class Format>
void pack_pair(const PairPacker<Format>& packer) {
  PackingSpace<Format> space;
  for (int i = 0; i < kPackers; ++i) packer.unpack(space, i);
  for (int i = 0; i < kPackers; ++i) {
    if constexpr (Format::kHasCodebook) {
      packer.pack(space, i);
    } else {
      const int row = i / (2 * kStepGroups);
      const int group = i % (2 * kStepGroups);
      const auto& block = space.fields[row][group / Format::kGroups];
      uint8_t* step = packer.step(space, group / kStepGroups);
      pack_field<Format>(block, row, group, step);
      if (WeightStep<Format>::kHasBlockScales && group == 0) packer.store_block_scales(block, row);
      for (const int half : {0, kGroupSize / 2}) {
        pack_half_group<Format>(block.stored + group % Format::kGroups * kGroupSize + half,
                                place_of<Format>(row, group % kStepGroups * kGroupSize + half),
                                step);
      }
    }
  }
  for (int i = 0; i < kPackers; ++i) packer.store(space, i);
}

void pack_long_row(const LongRows& weights, const uint8_t* source, int row) {
  std::memcpy(&weights.scales[row], source, kLongRowScaleBytes);
  const uint8_t* codes = source + kLongRowScaleBytes;
  for (int at = 0; at < weights.steps * kLongBlock; at += kVectorBytes) {
    if (!weights.wide) {
      std::memcpy(code_address(weights, weight_line(row), at), codes + at, kVectorBytes);
      continue;
    }
    uint16_t wide[kVectorBytes];
    std::memcpy(wide, codes + 2 * static_cast<size_t>(at), sizeof wide);
    uint8_t* high = code_address(weights, weight_line(2 * row), at);
    uint8_t* low = code_address(weights, weight_line(2 * row + 1), at);
    for (int i = 0; i < kVectorBytes; ++i) high[i] = (wide[i] + 128) >> 8;
    for (int i = 0; i < kVectorBytes; ++i) low[i] = wide[i];
  }
}

}  // namespace

MatrixShape shape_of(TensorType type, int rows, int columns) {
  MatrixShape shape = {{type, rows, columns}};
  DeviceMatrix& matrix = shape.matrix;
  if (has_long_rows(type)) {
    matrix.tiles = divide_up(rows * columns_per_token(type == TensorType::q16), kTileRows);
    matrix.steps = divide_up(columns, kLongBlock);
    return {matrix, size_t{kTileRows} * kLongBlock * matrix.tiles * matrix.steps,
            sizeof(float) * rows};
  }
  visit_format(type, [&]<class Format>(Format) {
    matrix.tiles = divide_up(rows, Format::kQuantized ? kTileRows : kWarp);
    matrix.steps =
        divide_up(columns, Format::kQuantized ? kStepWeights : kVectorBytes / Format::kBytes);
    const size_t steps = static_cast<size_t>(matrix.tiles) * matrix.steps;
    if constexpr (Format::kQuantized) {
      using Layout = WeightStep<Format>;
      shape.data_bytes = (steps + 1) * Layout::kBytes;
      shape.scale_bytes = Layout::kHasBlockScales ? steps / 2 * 8 * kHalfVectorBytes : 0;
    } else {
      shape.data_bytes = steps * kWarp * kVectorBytes;
    }
  });
  return shape;
}

DeviceMatrix MatrixShape::at(uint8_t* start) const {
  DeviceMatrix placed = matrix;
  placed.data = start;
  if (start != nullptr && type_info(matrix.type).quantized)
    placed.block_scales = reinterpret_cast<uint16_t*>(start + data_bytes);
  return placed;
}

void pack_on_host(const DeviceMatrix& matrix, const uint8_t* source, int first_row, int rows) {
  const size_t stride = row_bytes(matrix.type, matrix.columns);
  if (has_long_rows(matrix.type)) {
    for (int row = 0; row < rows; ++row)
      pack_long_row(long_rows_of(matrix), source + row * stride, first_row + row);
    return;
  }
  visit_format(matrix.type, [&]<class Format>(Format) {
    if constexpr (Format::kQuantized) {
      for (int tile = 0; tile < divide_up(rows, kTileRows); ++tile) {
        for (int pair = 0; pair < divide_up(matrix.steps, 2); ++pair)
          pack_pair<Format>({matrix, source, stride, first_row / kTileRows, rows, tile, pair});
      }
    } else {
      constexpr int kPerStep = kVectorBytes / Format::kBytes;
      const auto copy = [&](int row, int column, size_t bytes) {
        std::memcpy(float_weight<Format>(matrix, first_row + row, column),
                    source + row * stride + column * Format::kBytes, bytes);
      };
      const int whole = matrix.columns / kPerStep * kPerStep;
      for (int row = 0; row < rows; ++row) {
        for (int column = 0; column < whole; column += kPerStep) copy(row, column, kVectorBytes);
        copy(row, whole, stride % kVectorBytes);
      }
    }
  });
}

}  // namespace isobit::gpu
