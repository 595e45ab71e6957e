#pragma once

// How the CPU holds a matrix. Rows go across the SIMD lanes, so no sum is ever horizontal and one
// layout serves any number of tokens. A panel is 16 rows, stored block by block; a tile is 8.

#include <cstddef>

#include "formats/block.h"

namespace isobit::cpu {

inline constexpr int kLanes = 8;
inline constexpr int kPanelTiles = 2;
inline constexpr int kPanelRows = kPanelTiles * kLanes;

// A row's group is 8 quads of 4 codes. Quad q holds weights 2q, 2q+1, 16+2q and 17+2q, which keeps
// the two halves of a group apart in 16-bit sums, for formats that scale them apart.
inline constexpr int kQuads = 8;
ISOBIT_INLINE constexpr int weight_in_quad(int quad, int byte) {
  return 2 * quad + byte % 2 + byte / 2 * 16;
}

// The quads' bits are spread over kBits 32-bit planes: bytes as they are, or four planes of nibbles
// and then planes of the bits above. `Word` is uint32_t, or a vector of them.
template <int kBits, class Word, class Plane>
ISOBIT_INLINE Word quad_from_planes(const Plane& plane, int quad) {
  if constexpr (kBits == 8) {
    return plane(quad);
  } else {
    Word codes = plane(quad / 2) >> (quad % 2 * 4) & 0x0f0f0f0fu;
    if constexpr (kBits > 4) {
      constexpr int kHigh = kBits - 4;
      const Word high = plane(4 + quad * kHigh / 8);
      const int at = quad * kHigh % 8;
      codes = codes |
              ((at < 4 ? high << (4 - at) : high >> (at - 4)) & 0x10101010u * ((1 << kHigh) - 1));
    }
    return codes;
  }
}

template <int kBits>
ISOBIT_INLINE void add_quad_to_planes(uint32_t codes, int quad, uint32_t* planes) {
  if constexpr (kBits == 8) {
    planes[quad] = codes;
  } else {
    planes[quad / 2] |= (codes & 0x0f0f0f0fu) << (quad % 2 * 4);
    if constexpr (kBits > 4) {
      constexpr int kHigh = kBits - 4;
      planes[4 + quad * kHigh / 8] |= (codes >> 4 & 0x0f0f0f0fu) << (quad * kHigh % 8);
    }
  }
}

// Byte offsets within one block of a panel, for a quantized format.
template <class Format>
struct PackedBlock {
  static constexpr int kSubScalesPerGroup = Format::kSubScales == SubScales::none     ? 0
                                            : Format::kSubScales == SubScales::per_32 ? 1
                                                                                      : 2;
  static constexpr bool kHasSubOffsets = Format::kHasOffset && kSubScalesPerGroup > 0;
  static constexpr int kGroupRows = Format::kGroups * kPanelRows;

  static constexpr int kOffsets = 2 * kPanelRows;
  static constexpr int kSubScales = kOffsets + (Format::kHasOffset ? 2 * kPanelRows : 0);
  static constexpr int kSubOffsets = kSubScales + kSubScalesPerGroup * kGroupRows;
  static constexpr int kPlanes = kSubOffsets + (kHasSubOffsets ? kGroupRows : 0);
  static constexpr int kBytes = kPlanes + kGroupRows * Format::kBits * 4;
  static_assert(kBytes * 100 <= Format::kBytes * kPanelRows * 103, "packing may add at most 3%");

  ISOBIT_INLINE static int scale(int row) { return 2 * row; }
  ISOBIT_INLINE static int offset(int row) { return kOffsets + 2 * row; }
  ISOBIT_INLINE static int sub_scales(int group, int row) {
    return kSubScales + (group * kPanelRows + row) * kSubScalesPerGroup;
  }
  ISOBIT_INLINE static int sub_offset(int group, int row) {
    return kSubOffsets + group * kPanelRows + row;
  }
  ISOBIT_INLINE static int plane(int group, int index, int row) {
    return kPlanes + ((group * Format::kBits + index) * kPanelRows + row) * 4;
  }
};

// A float format's block is one weight of each row.
template <class Format>
ISOBIT_INLINE constexpr size_t packed_block_bytes() {
  if constexpr (Format::kQuantized) {
    return PackedBlock<Format>::kBytes;
  } else {
    return Format::kBytes * kPanelRows;
  }
}

// Rows past `rows` in the last panel are zero.
struct PackedMatrix {
  TensorType type;
  int rows;
  int columns;
  size_t panel_bytes;
  uint8_t* data;
};

}  // namespace isobit::cpu
