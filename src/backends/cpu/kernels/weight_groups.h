#pragma once

// Two ways to read one group of a panel as vectors. Beside NarrowGroup activations, codes are
// bytes, raised so that none is negative. Beside WideGroup ones they are int16 pairs, signed and
// sub-scaled.

#include "backends/cpu/activations.h"
#include "backends/cpu/kernels/look_up.h"

namespace isobit::cpu::ISOBIT_ISA {

// All that multiplying depends on once weights are unpacked, so formats that agree share kernels.
template <class ActivationGroup, int kSafeRun, bool kScalesHalves, bool kRaisesCodes,
          bool kAddsOffset, bool kAddsHalfOffsets>
struct Arithmetic {
  using Group = ActivationGroup;
  static constexpr bool kNarrow = sizeof(Group::codes) == kGroupSize;
  static constexpr int kCodeVectors = kNarrow ? kQuads : 2 * kQuads;
  static constexpr int kRun = kSafeRun;
  static constexpr bool kHasHalfScales = kNarrow && kScalesHalves;
  static constexpr bool kRaised = kRaisesCodes;
  static constexpr bool kHasOffset = kAddsOffset;
  static constexpr bool kHasHalfOffsets = kAddsHalfOffsets;
};

// How many code vectors can be summed before the accumulator's type might overflow.
template <class Format, bool kNarrow>
constexpr int safe_run() {
  constexpr int kFit = kNarrow ? byte_pairs_in_int16<Format>()
                               : INT32_MAX / (2 * code_bounds<Format>().term * 32639);
  static_assert(kFit >= (kNarrow ? 1 : kQuads) && code_bounds<Format>().term <= INT16_MAX);
  int run = kNarrow ? kQuads : 2 * kQuads;
  while (run > kFit) run /= 2;
  return run;
}

template <class Format, class Group, bool kNarrow = sizeof(Group::codes) == kGroupSize>
using ArithmeticOf = Arithmetic<
    Group, safe_run<Format, kNarrow>(), kNarrow && Format::kSubScales == SubScales::per_16,
    kNarrow && code_bounds<Format>().smallest != 0, Format::kHasOffset, kHasHalfOffsets<Format>>;

template <class Format, int kRaise>
inline constexpr Levels kRaisedLevels = [] {
  Levels levels = Format::kLevels;
  for (int8_t& level : levels.of) level += kRaise;
  return levels;
}();

// Unpacks in registers, for a few tokens.
template <class Format, class Group>
struct PackedGroup {
  using Layout = PackedBlock<Format>;
  using Sums = ArithmeticOf<Format, Group>;
  static constexpr int kRaise = -code_bounds<Format>().smallest;

  ISOBIT_INLINE Words codes(int index, int tile) const {
    if constexpr (Sums::kNarrow) {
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

  // What each half's sum of activations is multiplied by, to make up for the codes being raised.
  ISOBIT_INLINE Words half_zeros(int tile) const {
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
      return look_up_bytes(kRaisedLevels < Format, Sums::kNarrow ? kRaise : 0 >, stored);
    } else {
      return stored;
    }
  }

  ISOBIT_INLINE static Words widen(Words bytes, int odd) {
    if constexpr (Format::kHasLevels) {
      return odd == 0 ? dot_bytes(splat_pair(1), bytes) : Words(Shorts(bytes) >> 8);
    } else {
      return Words((odd == 0 ? Halfwords(bytes) & 0xff : Halfwords(bytes) >> 8) - uint16_t{kRaise});
    }
  }
};

// Unpacked once, for many tokens.
template <class Sums>
class UnpackedGroup {
 public:
  template <class Packed>
  ISOBIT_INLINE void fill(const Packed& packed) {
    ISOBIT_UNROLL
    for (int tile = 0; tile < kPanelTiles; ++tile) {
      ISOBIT_UNROLL
      for (int i = 0; i < Sums::kCodeVectors; ++i) words_[i][tile] = packed.codes(i, tile);
      if constexpr (Sums::kHasHalfScales) words_[kHalfScales][tile] = packed.half_scales(tile);
      if constexpr (Sums::kRaised) words_[kHalfZeros][tile] = packed.half_zeros(tile);
      if constexpr (Sums::kHasHalfOffsets) words_[kHalfOffsets][tile] = packed.half_offsets(tile);
      scales_[0][tile] = packed.scale(tile);
      if constexpr (Sums::kHasOffset) scales_[1][tile] = packed.offset(tile);
    }
  }

  ISOBIT_INLINE Words codes(int index, int tile) const { return words_[index][tile]; }
  ISOBIT_INLINE Words half_scales(int tile) const {
    if constexpr (Sums::kHasHalfScales) return words_[kHalfScales][tile];
    return splat_pair(1);
  }
  ISOBIT_INLINE Words half_zeros(int tile) const { return words_[kHalfZeros][tile]; }
  ISOBIT_INLINE Words half_offsets(int tile) const { return words_[kHalfOffsets][tile]; }
  ISOBIT_INLINE Floats scale(int tile) const { return scales_[0][tile]; }
  ISOBIT_INLINE Floats offset(int tile) const { return scales_[1][tile]; }

 private:
  static constexpr int kHalfScales = Sums::kCodeVectors;
  static constexpr int kHalfZeros = kHalfScales + Sums::kHasHalfScales;
  static constexpr int kHalfOffsets = kHalfZeros + Sums::kRaised;

  Words words_[kHalfOffsets + Sums::kHasHalfOffsets][kPanelTiles];
  Floats scales_[Sums::kHasOffset ? 2 : 1][kPanelTiles];
};

}  // namespace isobit::cpu::ISOBIT_ISA
