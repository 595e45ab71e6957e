#pragma once

// How the CPU holds a matrix. Rows go across the SIMD lanes, so no sum is ever horizontal and one
// layout serves any number of tokens. A panel is 16 rows, stored block by block.

#include <cstddef>

#include "formats/codebook_record.h"

namespace isobit::cpu {

inline constexpr int kPanelRows = 16;
// An instruction set may multiply this many panels at once, so work is shared out in multiples.
inline constexpr int kMostBlockPanels = 2;

// A row's group is 8 quads of 4 codes. Quad q holds weights 2q, 2q+1, 16+2q and 17+2q, which keeps
// the two halves of a group apart in 16-bit sums, for formats that scale them apart.
inline constexpr int kQuads = 8;
ISOBIT_INLINE constexpr int weight_in_quad(int quad, int byte) {
  return 2 * quad + byte % 2 + byte / 2 * 16;
}

// The quads' bits are spread over kBits 32-bit planes: first planes of each code's low 8, 4 or 2
// bits, then planes of the bits above. `Word` is uint32_t, or a vector of them.
template <int kBits>
inline constexpr int kLowBits = kBits == 8   ? 8
                                : kBits >= 4 ? 4
                                             : 2;

template <int kBits>
inline constexpr uint32_t kInEachByte = 0x01010101u * ((1 << kBits) - 1);

template <int kBits, class Word, class Plane>
ISOBIT_INLINE Word quad_from_planes(const Plane& plane, int quad) {
  constexpr int kLow = kLowBits<kBits>;
  constexpr int kHigh = kBits - kLow;
  const Word codes = plane(quad * kLow / 8) >> (quad * kLow % 8) & kInEachByte<kLow>;
  if constexpr (kHigh == 0) {
    return codes;
  } else {
    const Word high = plane(kLow + quad * kHigh / 8);
    const int at = quad * kHigh % 8;
    return codes |
           ((at < kLow ? high << (kLow - at) : high >> (at - kLow)) & kInEachByte<kHigh> << kLow);
  }
}

template <int kBits>
ISOBIT_INLINE void add_quad_to_planes(uint32_t codes, int quad, uint32_t* planes) {
  constexpr int kLow = kLowBits<kBits>;
  constexpr int kHigh = kBits - kLow;
  planes[quad * kLow / 8] |= (codes & kInEachByte<kLow>) << (quad * kLow % 8);
  if constexpr (kHigh > 0) {
    planes[kLow + quad * kHigh / 8] |= (codes >> kLow & kInEachByte<kHigh>) << (quad * kHigh % 8);
  }
}

// One block of a panel, for a quantized format: a header of scales, then each group's planes.
// Blocks that share a scale are held as one long block.
template <class Format>
struct PackedBlock {
  static constexpr int kGroups = Format::kGroups * Format::kBlocksPerScale;
  static constexpr int kScaleBytes = Format::kScaleIsExponent ? 1 : 2;
  static constexpr int kSubScalesPerGroup = Format::kSubScales == SubScales::none     ? 0
                                            : Format::kSubScales == SubScales::per_32 ? 1
                                                                                      : 2;
  // Sub-offsets per 16 are instead the high nibbles of the sub-scales.
  static constexpr bool kHasSubOffsets = Format::kHasOffset && kSubScalesPerGroup == 1;

  // For one row and group. A codebook record's bytes go in the header, and its words are planes.
  struct GroupSize {
    int header_bytes;
    int planes;
  };
  static constexpr GroupSize kPerGroup = [] {
    if constexpr (Format::kHasCodebook) {
      return GroupSize{RecordLayout<Format>::kBytes, RecordLayout<Format>::kWords};
    } else {
      return GroupSize{kSubScalesPerGroup + kHasSubOffsets, Format::kBits};
    }
  }();

  static constexpr int kGroupRows = Format::kGroups * kPanelRows;
  static constexpr int kOffsets = kScaleBytes * kPanelRows;
  static constexpr int kSubScales = kOffsets + (Format::kHasOffset ? 2 * kPanelRows : 0);
  static constexpr int kHeaderBytes = kSubScales + kPerGroup.header_bytes * kGroupRows;
  static constexpr int kGroupBytes = kPerGroup.planes * kPanelRows * 4;

  // Within the header.
  ISOBIT_INLINE static int scale(int row) { return kScaleBytes * row; }
  ISOBIT_INLINE static int offset(int row) { return kOffsets + 2 * row; }
  ISOBIT_INLINE static int sub_scales(int group, int row) {
    return kSubScales + (group * kPanelRows + row) * kSubScalesPerGroup;
  }
  ISOBIT_INLINE static int sub_offset(int group, int row) {
    return kSubScales + kGroupRows + group * kPanelRows + row;
  }
  ISOBIT_INLINE static int record_byte(int group, int index, int row) {
    return kSubScales + (group * kPerGroup.header_bytes + index) * kPanelRows + row;
  }

  // Within a group's planes.
  ISOBIT_INLINE static int plane(int index, int row) { return (index * kPanelRows + row) * 4; }

  // Within the panel, for a group counted from the start of the row.
  ISOBIT_INLINE static constexpr size_t header_of(size_t group) {
    return group / kGroups * (kHeaderBytes + size_t{kGroups} * kGroupBytes);
  }
  ISOBIT_INLINE static constexpr size_t planes_of(size_t group) {
    return (group / kGroups + 1) * kHeaderBytes + group * kGroupBytes;
  }
};

// A float format's panel has one weight of each row, then the next.
template <class Format>
ISOBIT_INLINE constexpr size_t packed_panel_bytes(size_t columns) {
  if constexpr (Format::kQuantized) {
    return PackedBlock<Format>::planes_of(columns / kGroupSize - 1) +
           PackedBlock<Format>::kGroupBytes;
  } else {
    return columns * Format::kBytes * kPanelRows;
  }
}

// Rows past `rows` in the last panel are zero.
struct PackedMatrix {
  TensorType type;
  int rows;
  int columns;
  size_t panel_bytes;
  const uint8_t* data;
};

}  // namespace isobit::cpu
