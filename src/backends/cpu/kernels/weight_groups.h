#pragma once

// Two ways to read one group of a panel as vectors. Beside NarrowGroup activations, codes are
// bytes, raised so that none is negative unless the instruction set multiplies signed ones. Beside
// WideGroup ones they are int16 pairs, sub-scaled, and signed unless they are streamed.

#include "backends/cpu/activations.h"
#include "backends/cpu/kernels/look_up.h"

namespace isobit::cpu::ISOBIT_ISA {

// All that multiplying depends on once weights are unpacked, so formats that agree share kernels.
template <class ActivationGroup, int kSafeRun, bool kScalesHalves, bool kRaisesCodes,
          bool kAddsOffset, bool kAddsHalfOffsets>
struct Arithmetic {
  using Group = ActivationGroup;
  static constexpr bool kNarrow = sizeof(Group::codes) == kGroupSize;
  static constexpr bool kByQuads = kNarrow && kByteDot != ByteDot::unsigned_pairs;
  static constexpr int kCodeVectors = kNarrow ? kQuads : 2 * kQuads;
  static constexpr int kRun = kSafeRun;
  static constexpr bool kHasHalfScales = kNarrow && kScalesHalves;
  static constexpr bool kRaised = kRaisesCodes;
  static constexpr bool kHasOffset = kAddsOffset;
  static constexpr bool kHasHalfOffsets = kAddsHalfOffsets;
};

// How many code vectors can be summed before the accumulator's type might overflow, or another
// scale applies.
template <class Format, bool kNarrow>
constexpr int safe_run() {
  if constexpr (kNarrow && kByteDot != ByteDot::unsigned_pairs) {
    // Halves are scaled as floats, which must be exact.
    static_assert(kGroupSize / 2 * 127 * code_bounds<Format>().term < 1 << 24);
    return Format::kSubScales == SubScales::per_16 ? kQuads / 2 : kQuads;
  } else {
    constexpr int kFit = kNarrow ? byte_pairs_in_int16<Format>()
                                 : INT32_MAX / (2 * code_bounds<Format>().term * 32639);
    static_assert(kFit >= (kNarrow ? 1 : kQuads) && code_bounds<Format>().term <= INT16_MAX);
    int run = kNarrow ? kQuads : 2 * kQuads;
    while (run > kFit) run /= 2;
    return run;
  }
}

// Whether codes stay as they are stored, and their sum is corrected. That costs wide codes more for
// each token than lowering them costs once, unless they are lowered anew for every few tokens.
template <class Format, bool kNarrow, bool kStreamed>
constexpr bool leaves_raised() {
  if (code_bounds<Format>().smallest == 0) return false;
  if (kNarrow) return kByteDot != ByteDot::signed_quads;
  return kStreamed && !Format::kHasLevels && Format::kSubScales != SubScales::per_16 &&
         safe_run<Format, kNarrow>() == 2 * kQuads;
}

template <class Format, class Group, bool kStreamed,
          bool kNarrow = sizeof(Group::codes) == kGroupSize>
using ArithmeticOf = Arithmetic<
    Group, safe_run<Format, kNarrow>(), kNarrow && Format::kSubScales == SubScales::per_16,
    leaves_raised<Format, kNarrow, kStreamed>(), Format::kHasOffset, kHasHalfOffsets<Format>>;

template <class Format, int kRaise>
inline constexpr Levels kRaisedLevels = [] {
  Levels levels = Format::kLevels;
  for (int8_t& level : levels.of) level = static_cast<int8_t>(level + kRaise);
  return levels;
}();

// Unpacks in registers, for a few tokens.
template <class Format, class Sums>
struct PackedGroup {
  using Layout = PackedBlock<Format>;
  static constexpr int kRaise = -code_bounds<Format>().smallest;

  ISOBIT_INLINE Words codes(int index, int tile) const {
    if constexpr (Sums::kByQuads && Sums::kHasHalfScales) {
      // Four weights in order, from two neighbouring quads.
      const Words a = quad(index % 4 * 2, tile);
      const Words b = quad(index % 4 * 2 + 1, tile);
      return index < 4 ? join_pairs(a, b << 16) : join_pairs(a >> 16, b);
    } else if constexpr (Sums::kNarrow) {
      return quad(index, tile);
    } else {
      const Words pair = widen(quad(index / 2, tile), index % 2);
      if constexpr (Format::kSubScales != SubScales::per_16) return pair;
      return multiply_pairs(pair, half_scales(tile));
    }
  }

  // What each half of the group's integer sum is multiplied by.
  ISOBIT_INLINE Words half_scales(int tile) const {
    if constexpr (Format::kSubScales != SubScales::per_16) return splat_pair(1);
    if constexpr (Format::kHasCodebook) return looked_up_sub_scales(tile);
    const Words bytes = load_signed_byte_pairs(header + Layout::sub_scales(group, tile * kLanes));
    return Sums::kHasHalfOffsets ? bytes & 0x000f000f : bytes;
  }

  ISOBIT_INLINE Floats half_scale(int half, int tile) const {
    const Words both = half_scales(tile);
    return to_floats(half == 0 ? first_of_pairs(both) : second_of_pairs(both));
  }

  // What each half's sum of activations is multiplied by, to make up for the codes being raised.
  // Sums of quads take it before they are scaled.
  ISOBIT_INLINE Words half_zeros(int tile) const {
    if constexpr (Sums::kByQuads) return splat_pair(-kRaise);
    return multiply_pairs(half_scales(tile), splat_pair(-kRaise));
  }

  ISOBIT_INLINE Words half_offsets(int tile) const {
    return load_signed_byte_pairs(header + Layout::sub_scales(group, tile * kLanes)) >> 4 &
           0x000f000f;
  }

  ISOBIT_INLINE Floats scale(int tile) const {
    const uint8_t* field = header + Layout::scale(tile * kLanes);
    if constexpr (Format::kScaleIsExponent)
      return FloatLanes(power_of_two_bits(Ints(load_bytes(field))));
    const Floats of_block =
        Format::kUnit == 1 ? load_f16(field) : load_f16(field) * Floats(Format::kUnit);
    if constexpr (Format::kSubScales != SubScales::per_32) return of_block;
    if constexpr (Format::kHasCodebook) return of_block * to_floats(looked_up_sub_scales(tile));
    return of_block *
           to_floats(load_signed_bytes(header + Layout::sub_scales(group, tile * kLanes)));
  }

  ISOBIT_INLINE Floats offset(int tile) const {
    const Floats of_block = load_f16(header + Layout::offset(tile * kLanes));
    if constexpr (!Layout::kHasSubOffsets) return of_block;
    return of_block *
           to_floats(load_signed_bytes(header + Layout::sub_offset(group, tile * kLanes)));
  }

  const uint8_t* header;
  const uint8_t* planes;  // for a codebook format, a LookedUpGroup
  int group;

 private:
  ISOBIT_INLINE Words looked_up_sub_scales(int tile) const {
    return reinterpret_cast<const LookedUpGroup*>(planes)->sub_scales[tile];
  }

  ISOBIT_INLINE Words quad(int index, int tile) const {
    const auto plane = [&](int at) ISOBIT_INLINE_LAMBDA {
      return load<Words>(planes + Layout::plane(at, tile * kLanes));
    };
    const auto stored = quad_from_planes<Format::kBits, Words>(plane, index);
    if constexpr (Format::kHasLevels) {
      return look_up_bytes(kRaisedLevels < Format, Sums::kRaised ? kRaise : 0 >, stored);
    } else if constexpr (Sums::kNarrow && !Sums::kRaised) {
      using UnsignedBytes = uint8_t __attribute__((vector_size(4 * kLanes)));
      return Words(UnsignedBytes(stored) - uint8_t{kRaise});
    } else {
      return stored;
    }
  }

  ISOBIT_INLINE static Words widen(Words bytes, int odd) {
    if constexpr (Format::kHasLevels) {
      if (odd == 1) return odd_signed_bytes(bytes);
      if constexpr (kByteDot == ByteDot::unsigned_pairs) return dot_bytes(splat_pair(1), bytes);
      return even_signed_bytes(bytes);
    } else {
      const Halfwords stored = odd == 0 ? Halfwords(bytes) & 0xff : Halfwords(bytes) >> 8;
      return Words(Sums::kRaised ? stored : stored - uint16_t{kRaise});
    }
  }
};

inline constexpr int kBlockTiles = kBlockPanels * kPanelTiles;

// Unpacked once, for many tokens: one group of each panel of a block.
template <class Sums>
class UnpackedGroup {
 public:
  template <class Packed>
  ISOBIT_INLINE void fill(int panel, const Packed& packed) {
    ISOBIT_UNROLL
    for (int tile = 0; tile < kPanelTiles; ++tile) {
      const int at = panel * kPanelTiles + tile;
      ISOBIT_UNROLL
      for (int i = 0; i < Sums::kCodeVectors; ++i) words_[i][at] = packed.codes(i, tile);
      if constexpr (kPairedScales) words_[kHalfScales][at] = packed.half_scales(tile);
      if constexpr (Sums::kRaised) words_[kHalfZeros][at] = packed.half_zeros(tile);
      if constexpr (Sums::kHasHalfOffsets) words_[kHalfOffsets][at] = packed.half_offsets(tile);
      scales_[0][at] = packed.scale(tile);
      if constexpr (Sums::kHasOffset) scales_[1][at] = packed.offset(tile);
      for (int half = 0; half < kFloatScales; ++half) {
        scales_[kFirstHalfScale + half][at] = packed.half_scale(half, tile);
      }
    }
  }

  ISOBIT_INLINE Words codes(int index, int tile) const { return words_[index][tile]; }
  ISOBIT_INLINE Words half_scales(int tile) const {
    if constexpr (kPairedScales) return words_[kHalfScales][tile];
    return splat_pair(1);
  }
  ISOBIT_INLINE Floats half_scale(int half, int tile) const {
    return scales_[kFirstHalfScale + half][tile];
  }
  ISOBIT_INLINE Words half_zeros(int tile) const { return words_[kHalfZeros][tile]; }
  ISOBIT_INLINE Words half_offsets(int tile) const { return words_[kHalfOffsets][tile]; }
  ISOBIT_INLINE Floats scale(int tile) const { return scales_[0][tile]; }
  ISOBIT_INLINE Floats offset(int tile) const { return scales_[1][tile]; }

 private:
  static constexpr bool kPairedScales = Sums::kHasHalfScales && !Sums::kByQuads;
  static constexpr int kFloatScales = Sums::kHasHalfScales && Sums::kByQuads ? 2 : 0;
  static constexpr int kHalfScales = Sums::kCodeVectors;
  static constexpr int kHalfZeros = kHalfScales + kPairedScales;
  static constexpr int kHalfOffsets = kHalfZeros + Sums::kRaised;
  static constexpr int kFirstHalfScale = Sums::kHasOffset ? 2 : 1;

  Words words_[kHalfOffsets + Sums::kHasHalfOffsets][kBlockTiles];
  Floats scales_[kFirstHalfScale + kFloatScales][kBlockTiles];
};

}  // namespace isobit::cpu::ISOBIT_ISA
