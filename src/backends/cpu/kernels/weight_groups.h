#pragma once

// Two ways to read one group of a panel as vectors. Beside NarrowGroup activations, codes are
// unsigned bytes as stored. Beside WideGroup ones they are int16 pairs, signed and sub-scaled.

#include "backends/cpu/kernels.h"

namespace isobit::cpu::ISOBIT_ISA {

template <class Group>
inline constexpr bool kIsNarrow = sizeof(Group::codes) == kGroupSize;

template <class Group>
inline constexpr int kCodeVectors = kIsNarrow<Group> ? kQuads : 2 * kQuads;

// Unpacks in registers, for a few tokens.
template <class Format, class Group>
struct PackedGroup {
  using Layout = PackedBlock<Format>;

  ISOBIT_INLINE Words codes(int index, int tile) const {
    const auto plane = [&](int at) ISOBIT_INLINE_LAMBDA {
      return load<Words>(block + Layout::plane(group, at, tile * kLanes));
    };
    if constexpr (kIsNarrow<Group>) {
      return quad_from_planes<Format::kBits, Words>(plane, index);
    } else {
      const auto quad = Halfwords(quad_from_planes<Format::kBits, Words>(plane, index / 2));
      const auto pair = Words((index % 2 == 0 ? quad & 0xff : quad >> 8) - uint16_t{Format::kZero});
      if constexpr (Format::kSubScales != SubScales::per_16) return pair;
      return multiply_pairs(pair, half_scales(tile));
    }
  }

  // What each half of the group's integer sum is multiplied by.
  ISOBIT_INLINE Words half_scales(int tile) const {
    if constexpr (Format::kSubScales != SubScales::per_16) return splat_pair(1);
    return load_signed_byte_pairs(block + Layout::sub_scales(group, tile * kLanes));
  }

  // What each half's sum of activations is multiplied by, to make up for the codes being unsigned.
  ISOBIT_INLINE Words half_zeros(int tile) const {
    return multiply_pairs(half_scales(tile), splat_pair(-Format::kZero));
  }

  ISOBIT_INLINE Floats scale(int tile) const {
    const Floats of_block = load_f16(block + Layout::scale(tile * kLanes));
    if constexpr (Format::kSubScales != SubScales::per_32) return of_block;
    return of_block *
           to_floats(load_signed_bytes(block + Layout::sub_scales(group, tile * kLanes)));
  }

  ISOBIT_INLINE Floats offset(int tile) const {
    const Floats of_block = load_f16(block + Layout::offset(tile * kLanes));
    if constexpr (!Layout::kHasSubOffsets) return of_block;
    return of_block *
           to_floats(load_signed_bytes(block + Layout::sub_offset(group, tile * kLanes)));
  }

  const uint8_t* block;
  int group;
};

// Unpacked once, for many tokens.
template <class Format, class Group>
class UnpackedGroup {
 public:
  ISOBIT_INLINE void fill(const PackedGroup<Format, Group>& packed) {
    ISOBIT_UNROLL
    for (int tile = 0; tile < kPanelTiles; ++tile) {
      ISOBIT_UNROLL
      for (int i = 0; i < kCodeVectors<Group>; ++i) codes_[i][tile] = packed.codes(i, tile);
      scales_[0][tile] = packed.scale(tile);
      if constexpr (Format::kHasOffset) scales_[1][tile] = packed.offset(tile);
      if constexpr (kHasHalves) {
        codes_[kCodeVectors<Group>][tile] = packed.half_scales(tile);
        codes_[kCodeVectors<Group> + 1][tile] = packed.half_zeros(tile);
      }
    }
  }

  ISOBIT_INLINE Words codes(int index, int tile) const { return codes_[index][tile]; }
  ISOBIT_INLINE Words half_scales(int tile) const {
    if constexpr (kHasHalves) return codes_[kCodeVectors<Group>][tile];
    return splat_pair(1);
  }
  ISOBIT_INLINE Words half_zeros(int tile) const {
    if constexpr (kHasHalves) return codes_[kCodeVectors<Group> + 1][tile];
    return splat_pair(-Format::kZero);
  }
  ISOBIT_INLINE Floats scale(int tile) const { return scales_[0][tile]; }
  ISOBIT_INLINE Floats offset(int tile) const { return scales_[1][tile]; }

 private:
  static constexpr bool kHasHalves = kIsNarrow<Group> && Format::kSubScales == SubScales::per_16;

  Words codes_[kCodeVectors<Group> + (kHasHalves ? 2 : 0)][kPanelTiles];
  Floats scales_[Format::kHasOffset ? 2 : 1][kPanelTiles];
};

}  // namespace isobit::cpu::ISOBIT_ISA
