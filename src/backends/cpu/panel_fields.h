#pragma once

// From a panel back to a block's fields, on the host or in a GPU's kernel.

#include "backends/cpu/packed_layout.h"

namespace isobit::cpu {

template <class Format>
ISOBIT_INLINE void read_scales(const uint8_t* header, int row, typename Format::Fields& fields) {
  using Layout = PackedBlock<Format>;
  const uint8_t* scale = header + Layout::scale(row);
  fields.scale = Format::kScaleIsExponent ? *scale : load_u16(scale);
  if constexpr (Format::kHasOffset) fields.offset = load_u16(header + Layout::offset(row));
}

// Reads one of a block's groups into the fields' group `to`. plane(i) gives its planes.
template <class Format, class Plane>
ISOBIT_INLINE void read_codes(const uint8_t* header, const Plane& plane, int group, int row,
                              typename Format::Fields& fields, int to) {
  using Layout = PackedBlock<Format>;
  if constexpr (Layout::kSubScalesPerGroup > 0) {
    for (int i = 0; i < Layout::kSubScalesPerGroup; ++i) {
      const uint8_t byte = header[Layout::sub_scales(group, row) + i];
      const int at = to * Layout::kSubScalesPerGroup + i;
      fields.sub_scales[at] = kHasHalfOffsets<Format> ? byte & 15 : byte;
      fields.sub_offsets[at] =
          Layout::kHasSubOffsets ? header[Layout::sub_offset(group, row)] : byte >> 4;
    }
  }
  uint8_t* stored = fields.stored + to * kGroupSize;
  for (int quad = 0; quad < kQuads; ++quad) {
    const auto codes = quad_from_planes<Format::kBits, uint32_t>(plane, quad);
    for (int i = 0; i < 4; ++i) stored[weight_in_quad(quad, i)] = codes >> 8 * i;
  }
}

template <class Format>
ISOBIT_INLINE uint32_t read_record_bytes(const uint8_t* header, int group, int row) {
  uint32_t bytes = 0;
  if constexpr (RecordLayout<Format>::kBytes > 0) {
    for (int i = 0; i < RecordLayout<Format>::kBytes; ++i)
      bytes |= header[PackedBlock<Format>::record_byte(group, i, row)] << 8 * i;
  }
  return bytes;
}

}  // namespace isobit::cpu
