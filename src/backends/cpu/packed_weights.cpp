#include "backends/cpu/packed_weights.h"

#include <algorithm>
#include <cstring>

#include "backends/cpu/packed_rows.h"
#include "base/arithmetic.h"
#include "formats/formats.h"

namespace isobit::cpu {
namespace {

template <class Format>
void pack_codes(const typename Format::Fields& fields, int group, int row,
                uint8_t* __restrict header, uint8_t* __restrict planes) {
  using Layout = PackedBlock<Format>;
  for (int i = 0; i < Layout::kSubScalesPerGroup; ++i) {
    const int at = group * Layout::kSubScalesPerGroup + i;
    header[Layout::sub_scales(group, row) + i] =
        fields.sub_scales[at] | (kHasHalfOffsets<Format> ? fields.sub_offsets[at] << 4 : 0);
  }
  if constexpr (Layout::kHasSubOffsets)
    header[Layout::sub_offset(group, row)] = fields.sub_offsets[group];
  const uint8_t* stored = fields.stored + group * kGroupSize;
  uint32_t words[Format::kBits] = {};
#pragma GCC unroll 8
  for (int quad = 0; quad < kQuads; ++quad) {
    const uint32_t low = load_u16(stored + weight_in_quad(quad, 0));
    const uint32_t high = load_u16(stored + weight_in_quad(quad, 2));
    add_quad_to_planes<Format::kBits>(low | high << 16, quad, words);
  }
#pragma GCC unroll 8
  for (int i = 0; i < Format::kBits; ++i) std::memcpy(planes + Layout::plane(i, row), &words[i], 4);
}

template <class Format>
void pack_indices(const CodebookFields& fields, int group, int row, uint8_t* __restrict header,
                  uint8_t* __restrict planes) {
  using Layout = PackedBlock<Format>;
  const PackedRecord record = pack_record<Format>(fields, group);
  for (int i = 0; i < RecordLayout<Format>::kWords; ++i)
    std::memcpy(planes + Layout::plane(i, row), &record.words[i], 4);
  for (int i = 0; i < RecordLayout<Format>::kBytes; ++i)
    header[Layout::record_byte(group, i, row)] = record.bytes >> 8 * i;
}

template <class Format>
void pack_block(const uint8_t* source, size_t index, int row, uint8_t* __restrict panel) {
  using Layout = PackedBlock<Format>;
  static_assert(
      Format::kBlocksPerScale > 1 || packed_panel_bytes<Format>(Format::kWeights) * 1000 <=
                                         size_t{1037} * Format::kBytes * kPanelRows,
      "packing may add at most 3.7%");
  typename Format::Fields fields;
  unpack_block<Format>(source, index, fields);
  uint8_t* header = panel + Layout::header_of(index * Format::kGroups);
  uint8_t* planes = panel + Layout::planes_of(index * Format::kGroups);
  std::memcpy(header + Layout::scale(row), &fields.scale, Layout::kScaleBytes);
  if constexpr (Format::kHasOffset) std::memcpy(header + Layout::offset(row), &fields.offset, 2);
#pragma GCC unroll 1
  for (int group = 0; group < Format::kGroups; ++group, planes += Layout::kGroupBytes) {
    if constexpr (Format::kHasCodebook) {
      pack_indices<Format>(fields, group, row, header, planes);
    } else {
      pack_codes<Format>(fields, group, row, header, planes);
    }
  }
}

template <class Format>
[[gnu::noinline]] void pack_panel(const Weight& weight, int panel, uint8_t* packed) {
  const int rows = std::min(kPanelRows, weight.rows - panel * kPanelRows);
  const size_t stride = row_bytes(weight.type, weight.columns);
  const size_t blocks = weight.columns / Format::kWeights;
  const uint8_t* source = weight.row(panel * kPanelRows);
  for (size_t block = 0; block < blocks; ++block) {
#pragma GCC unroll 1
    for (int row = 0; row < rows; ++row) {
      if constexpr (Format::kQuantized) {
        pack_block<Format>(source + row * stride, block, row, packed);
      } else {
        std::memcpy(packed + (block * kPanelRows + row) * Format::kBytes,
                    source + row * stride + block * Format::kBytes, Format::kBytes);
      }
    }
  }
}

void pack(const Weight& weight, const PackedMatrix& matrix, ThreadPool& pool) {
  // A huge page each, so that threads do not wait for one another's page faults.
  constexpr size_t kBytesPerItem = size_t{2} << 20;
  const int panels = divide_up(weight.rows, kPanelRows);
  const int item_panels = static_cast<int>(divide_up(kBytesPerItem, matrix.panel_bytes));
  pool.for_each(divide_up(panels, item_panels), [&](int item, int /*thread*/) {
    const int first = item * item_panels;
    const int last = std::min(panels, first + item_panels);
    visit_format(weight.type, [&]<class Format>(Format) {
      for (int panel = first; panel < last; ++panel) {
        pack_panel<Format>(weight, panel, matrix.data + panel * matrix.panel_bytes);
      }
    });
    weight.release(first * kPanelRows,
                   std::min(weight.rows, last * kPanelRows) - first * kPanelRows);
  });
}

size_t packed_size(const PackedMatrix& matrix) {
  return round_up<size_t>(divide_up(matrix.rows, kPanelRows) * matrix.panel_bytes, 64);
}

}  // namespace

PackedWeights::PackedWeights(const Graph& graph, ThreadPool& pool)
    : graph_(graph), matrices_(graph.weights.size()) {
  for (const Node& node : graph.nodes) {
    const int index = node.multiplied_weight();
    if (index < 0) continue;
    const Weight& weight = graph.weights[index];
    visit_format(weight.type, [&]<class Format>(Format) {
      const size_t panel_bytes = packed_panel_bytes<Format>(weight.columns);
      matrices_[index] = {weight.type, weight.rows, weight.columns, panel_bytes, nullptr};
    });
  }
  size_t total = 0;
  for (const PackedMatrix& matrix : matrices_) total += packed_size(matrix);
  memory_ = ReservedMemory(total, "the weights");

  uint8_t* next = memory_.data();
  for (size_t index = 0; index < matrices_.size(); ++index) {
    PackedMatrix& matrix = matrices_[index];
    if (matrix.rows == 0) continue;
    matrix.data = next;
    next += packed_size(matrix);
    pack(graph.weights[index], matrix, pool);
  }
  // Reading one item maps the edges of its neighbours, which may have been released already.
  for (const Weight& weight : graph.weights) weight.release(0, weight.rows);
}

void PackedWeights::decode_row(int weight, int row, std::span<float> out) const {
  const PackedMatrix& matrix = matrices_[weight];
  if (matrix.data == nullptr) {
    isobit::decode_row(graph_.weights[weight].type, graph_.weights[weight].row(row), out);
    return;
  }
  decode_packed_row(matrix, row, out);
}

}  // namespace isobit::cpu
