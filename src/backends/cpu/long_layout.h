#pragma once

// How the CPU holds both sides of numerics/long_sums.h. A word is four codes of r8, or two of q16.

#include "backends/cpu/activations.h"
#include "numerics/long_sums.h"

namespace isobit::cpu {

// Kernels go along a row in steps of one cache line.
inline constexpr int kLineBytes = 64;
inline constexpr int kLineWords = kLineBytes / 4;
inline constexpr int kPanelStepBytes = kPanelRows * kLineBytes;

// Of one row, with its padding.
ISOBIT_INLINE size_t long_code_bytes(TensorType type, int columns) {
  return round_up<size_t>(columns, kLongBlock) * (type == TensorType::r8 ? 1 : 2);
}

// A panel is this, and then one word of each row, then the next. A step of it is an AMX tile.
struct LongPanelHeader {
  float scales[kPanelRows];
  int32_t code_sums[kPanelRows];  // of r8
};

// Within the panel. Codes are as formats/long_rows.h has them.
ISOBIT_INLINE size_t long_word_offset(size_t word, int row) {
  return sizeof(LongPanelHeader) + 4 * (word * kPanelRows + row);
}

ISOBIT_INLINE size_t long_panel_bytes(TensorType type, int columns) {
  return sizeof(LongPanelHeader) + kPanelRows * long_code_bytes(type, columns);
}

// A matmul's quantized input. It is a LongToken for each token, and then their codes, in the form
// of a LongMethod.
struct LongInput {
  TensorType type;
  int columns;
  int tokens;
  uint8_t* bytes;
  Prefetch prefetch;
};

struct LongToken {
  float scale;
  int32_t correction;  // added to each of its sums
};

ISOBIT_INLINE size_t long_tokens_bytes(int tokens) {
  return round_up<size_t>(sizeof(LongToken) * tokens, kLineBytes);
}

// In any form. AMX reads a whole tile where only part of one is written.
ISOBIT_INLINE size_t long_input_bytes(int columns, int tokens) {
  return long_tokens_bytes(tokens) + tokens * long_code_bytes(TensorType::q16, columns) +
         kAmxTokens * kLineBytes;
}

// The weights that a thread keeps in its L2 cache while every token goes past: a "band" of panels.
struct BandLimits {
  int panels;
  size_t bytes;
  int tokens;  // how many of them are worth handing to another thread, in whole tiles; 0: all
};
// Two of this size fit, so the next can arrive meanwhile.
inline constexpr size_t kSmallBandBytes = 520 << 10;
inline constexpr BandLimits kVectorBand = {4, kSmallBandBytes};
inline constexpr BandLimits kAmxBand = {16, kSmallBandBytes};
// Many tokens do not stay in the cache, and reading them again for each band takes the time.
inline constexpr BandLimits kAmxLargeBand = {16, 2 * kSmallBandBytes, 64};
inline constexpr int kLeastLargeBandTokens = 160;
inline constexpr BandLimits kAmxPlanesBand = {8, kSmallBandBytes};

// `count` panels in equal bands.
ISOBIT_INLINE int band_panels(const BandLimits& limits, size_t panel_bytes, int count) {
  const int fit = static_cast<int>(limits.bytes / panel_bytes);
  const int most = fit > limits.panels ? limits.panels : fit;
  const int blocks = divide_up(count, kMostBlockPanels);
  const int most_blocks = most < kMostBlockPanels ? 1 : most / kMostBlockPanels;
  return divide_up(blocks, divide_up(blocks, most_blocks)) * kMostBlockPanels;
}

// Room for one thread: a band of q16 in another form. Only what a kernel uses is ever touched.
ISOBIT_INLINE size_t long_scratch_bytes(int columns) {
  static_assert(kAmxPlanesBand.panels >= kVectorBand.panels);
  return kAmxPlanesBand.panels * long_panel_bytes(TensorType::q16, columns);
}

// Part of a matmul's result.
struct MatMulPart {
  int first_panel;
  int last_panel;
  int first_token;
  int last_token;
};

// One way to multiply, with its own form of the input.
struct LongMethod {
  // Makes a quantized row a token of the input.
  void (*place)(const LongInput& input, int token, const uint8_t* codes, float scale);
  void (*multiply)(const PackedMatrix& matrix, const MatMulPart& part, const LongInput& input,
                   float* out, uint8_t* scratch);
  BandLimits band;
};

struct LongKernels {
  // As LongRowQuantizer::quantize.
  float (*quantize)(TensorType type, const float* x, int columns, float* scratch, uint8_t* codes);
  LongMethod (*method_for)(TensorType type, int tokens);
  // As decode_row, for F16.
  void (*decode_f16)(const uint8_t* row, int columns, float* out);
};

}  // namespace isobit::cpu
