#include "backends/cpu/packed_rows.h"

#include "backends/cpu/long_panels.h"
#include "backends/cpu/panel_fields.h"
#include "formats/formats.h"
#include "formats/long_rows.h"

namespace isobit::cpu {
namespace {

// Reads one group into the first of a block's fields.
template <class Format>
void read_record(const RecordReader<Format, uint32_t>& record, CodebookFields& fields) {
  for (int half = 0; half < 2; ++half) fields.sub_scales[half] = record.sub_scales() >> 16 * half;
  for (int part = 0; part < 8; ++part) {
    const uint32_t nibbles =
        record.nibbles(kCodebookEntries<typename Format::Codebook>.of, part / 4, part % 4);
    for (int i = 0; i < 4; ++i)
      fields.stored[4 * part + i] = nibbles >> 4 * nibble_of_weight(i) & 15;
  }
}

template <class Format>
void decode_group(const uint8_t* panel, size_t index, int row, float* out) {
  using Layout = PackedBlock<Format>;
  const uint8_t* header = panel + Layout::header_of(index);
  const uint8_t* planes = panel + Layout::planes_of(index);
  const int group = index % Format::kGroups;
  typename Format::Fields fields;
  read_scales<Format>(header, row, fields);
  const auto plane = [&](int at) { return load_u32(planes + Layout::plane(at, row)); };
  if constexpr (Format::kHasCodebook) {
    read_record<Format>({plane, read_record_bytes<Format>(header, group, row)}, fields);
  } else {
    read_codes<Format>(header, plane, group, row, fields, 0);
  }
  for (int i = 0; i < kGroupSize; ++i) out[i] = decode_weight<Format>(fields, i);
}

}  // namespace

void decode_packed_row(const PackedMatrix& matrix, int row, std::span<float> out) {
  const uint8_t* panel = matrix.data + row / kPanelRows * matrix.panel_bytes;
  if (has_long_rows(matrix.type))
    return decode_long_panel_row(matrix.type, panel, row % kPanelRows, out);
  visit_format(matrix.type, [&]<class Format>(Format) {
    for (size_t at = 0; at < out.size(); at += Format::kQuantized ? kGroupSize : 1) {
      if constexpr (Format::kQuantized) {
        decode_group<Format>(panel, at / kGroupSize, row % kPanelRows, &out[at]);
      } else {
        out[at] = Format::load(panel + (at * kPanelRows + row % kPanelRows) * Format::kBytes);
      }
    }
  });
}

}  // namespace isobit::cpu
