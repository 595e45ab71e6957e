#pragma once

// The forms that r8's and q16's codes take for an instruction set, and the way back from their sums
// to a float.

#include "backends/cpu/long_layout.h"

namespace isobit::cpu::ISOBIT_ISA {

enum class LongForm {
  signed_bytes,
  raised_bytes,  // the tokens' codes plus 128, for a product of unsigned and signed bytes
  // Raised bytes would overflow a 16-bit sum of two products. So a token gives a line of magnitudes
  // and a line of signs, which flip the weights' bits. That takes a magnitude too much from the sum
  // for each negative code.
  magnitudes,
  pairs,   // q16 as it is
  planes,  // q16 as signed bytes on both sides: the low ones, and then the high ones
};

// How many lines a token has for each step.
template <LongForm kForm>
inline constexpr int kTokenLines =
    kForm == LongForm::magnitudes || kForm == LongForm::planes ? 2 : 1;

template <LongForm kForm>
ISOBIT_INLINE int step_count(const LongInput& input) {
  const auto lines = static_cast<int>(long_code_bytes(input.type, input.columns) / kLineBytes);
  return kForm == LongForm::planes ? lines / 2 : lines;
}

// Tokens are multiplied a tile at a time, and stored [tile][step][token][line].
template <LongForm kForm>
ISOBIT_INLINE uint8_t* tile_lines(const LongInput& input, int first_token) {
  return input.bytes + long_tokens_bytes(input.tokens) +
         static_cast<size_t>(first_token) * step_count<kForm>(input) * kTokenLines<kForm> *
             kLineBytes;
}

// Two runs of `bytes` of q16's codes become their low and their high bytes. The order changes, but
// in the same way for weights and tokens.
ISOBIT_INLINE void split_planes(const uint8_t* from, int bytes, uint8_t* low, uint8_t* high) {
  for (int at = 0; at < bytes; at += sizeof(Words)) {
    const auto a = load<Halfwords>(from + at);
    const auto b = load<Halfwords>(from + bytes + at);
    const Halfwords lows = (a & 0xff) | b << 8;
    const Halfwords highs = (a + 128) >> 8 | ((b + 128) & 0xff00);
    __builtin_memcpy(low + at, &lows, sizeof lows);
    __builtin_memcpy(high + at, &highs, sizeof highs);
  }
}

template <LongForm kForm, int kTokens>
void place_in_tile(const LongInput& input, int token, const uint8_t* __restrict codes,
                   float scale) {
  const int first = token / kTokens * kTokens;
  const int steps = step_count<kForm>(input);
  constexpr int kTokenBytes = kTokenLines<kForm> * kLineBytes;
  const int stride = smaller(kTokens, input.tokens - first) * kTokenBytes;
  uint8_t* __restrict line = tile_lines<kForm>(input, first) + (token - first) * kTokenBytes;
  int32_t correction = 0;
  for (int step = 0; step < steps; ++step, line += stride) {
    if constexpr (kForm == LongForm::planes) {
      split_planes(codes + step * kTokenBytes, kLineBytes, line, line + kLineBytes);
      continue;
    }
#pragma GCC unroll 1
    for (int i = 0; i < kLineBytes; ++i) {
      const uint8_t code = codes[step * kLineBytes + i];
      if constexpr (kForm == LongForm::magnitudes) {
        const uint8_t sign = code > INT8_MAX ? 0xff : 0;
        const uint8_t magnitude = (code ^ sign) - sign;
        line[i] = magnitude;
        line[kLineBytes + i] = sign;
        correction += magnitude & sign;
      } else {
        line[i] = kForm == LongForm::raised_bytes ? code ^ 0x80 : code;
      }
    }
  }
  reinterpret_cast<LongToken*>(input.bytes)[token] = {scale, correction};
}

// q16's sums pass 32 bits. They are held as their low 32 bits, and as the sum of their terms' bits
// from this one up, which lacks only the carries from below.
inline constexpr int kCoarseShift = 20;
static_assert(kLongestRow / kLongBlock <= INT32_MAX >> kCoarseShift);

// Rounds once, since both parts are exact.
ISOBIT_INLINE Floats wide_sum_to_floats(Words wrapped, Ints coarse) {
  const Words fine = wrapped - (Words(coarse) << kCoarseShift);
  return fused(to_floats(Words(coarse) + (fine >> kCoarseShift)), Floats(1 << kCoarseShift),
               to_floats(fine & ((1 << kCoarseShift) - 1)));
}

// A block is two panels, or the two planes of one. These are its sums with one line of a token.
using LineSums = Words[kMostBlockPanels][kPanelTiles];

template <LongForm kForm>
inline constexpr int kPanelsInBlock = kForm == LongForm::planes ? 1 : kMostBlockPanels;

// How many LineSums a token has: for pairs the wrapped and the coarse ones, and else one a plane.
template <LongForm kForm>
inline constexpr int kTokenSums = kForm == LongForm::pairs || kForm == LongForm::planes ? 2 : 1;

template <LongForm kForm>
ISOBIT_INLINE Floats dot_from_sums(const LineSums* sums, const LongToken& token,
                                   const LongPanelHeader& header, int panel, int tile) {
  const Words sum = sums[0][panel][tile];
  if constexpr (kForm == LongForm::pairs) {
    return wide_sum_to_floats(sum, Ints(sums[1][panel][tile]));
  } else if constexpr (kForm == LongForm::planes) {
    // The norm keeps high bytes small, so the middle sum fits.
    const Words middle = sums[0][1][tile] + sums[1][0][tile];
    const Words top = sums[1][1][tile];
    return wide_sum_to_floats(sum + (middle << 8) + (top << 16),
                              (Ints(sum) >> kCoarseShift) + (Ints(middle) >> (kCoarseShift - 8)) +
                                  (Ints(top) >> (kCoarseShift - 16)));
  } else if constexpr (kForm == LongForm::raised_bytes) {
    // The raised sum may have wrapped, and this wraps it back.
    return to_floats(sum - (load<Words>(header.code_sums + tile * kLanes) << 7));
  } else if constexpr (kForm == LongForm::magnitudes) {
    return to_floats(sum + splat(token.correction));
  } else {
    return to_floats(sum);
  }
}

}  // namespace isobit::cpu::ISOBIT_ISA
