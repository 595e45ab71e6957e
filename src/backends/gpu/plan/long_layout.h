#pragma once

// How both sides of an r8 or q16 matmul lie in device memory. A line is a row of signed bytes: an
// r8 row has one, and a q16 row has its high bytes and then its low ones.

#include "backends/gpu/plan/layouts.h"
#include "numerics/long_sums.h"

namespace isobit::gpu {

// A step of any run of lines is one copy, which wgmma reads as it lands.
struct LongRows {
  uint8_t* codes;  // [step][line][kLongBlock]
  float* scales;   // for each row
  int lines;
  int steps;
  bool wide;
};

// The swizzle repeats after this many lines.
inline constexpr int kSwizzleLines = 8;
inline constexpr int kLineVectors = kLongBlock / kVectorBytes;

// Neighbouring lines have their vectors in different orders, and so in different banks.
ISOBIT_INLINE constexpr unsigned byte_in_step(unsigned line, unsigned byte) {
  return line * kLongBlock + (byte ^ line % kSwizzleLines * kVectorBytes);
}

ISOBIT_INLINE uint8_t* step_of(const LongRows& rows, unsigned step) {
  return rows.codes + uint64_t{step} * (static_cast<unsigned>(rows.lines) * kLongBlock);
}

ISOBIT_INLINE uint8_t* code_address(const LongRows& rows, unsigned line, unsigned element) {
  return step_of(rows, element / kLongBlock) + byte_in_step(line, element % kLongBlock);
}

// Weights' lines are shuffled within a tile, so that a lane's lines g and g + 8 are neighbours.
ISOBIT_INLINE constexpr int weight_line(int line) {
  return line / kTileRows * kTileRows + line % kTileRows / 2 + line % 2 * 8;
}

// Of a matrix whose tiles are those of one of its `experts`.
ISOBIT_INLINE LongRows long_rows_of(const DeviceMatrix& matrix, int experts = 1) {
  return {matrix.data, reinterpret_cast<float*>(matrix.block_scales),
          matrix.tiles * kTileRows * experts, matrix.steps, matrix.type == TensorType::q16};
}

// A quantizer holds this many elements of a row in shared memory, and computes the rest twice.
inline constexpr int kHeldElements = 15 << 10;

// The most columns that a matmul takes at once.
inline constexpr int kWidestLongTile = 256;

// Where quantized rows go. Row r of the source goes to row r, or to `copies` places.
struct LongOutput {
  LongRows rows;
  const int* places;  // [row][copy], or null
  int copies;
};

}  // namespace isobit::gpu
