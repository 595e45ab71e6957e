#include "backends/cpu/packed_weights.h"

#include <algorithm>
#include <cstring>

#include "base/arithmetic.h"
#include "formats/formats.h"

namespace isobit::cpu {
namespace {

template <class Format>
void pack_block(const uint8_t* source, int row, uint8_t* __restrict block) {
  using Layout = PackedBlock<Format>;
  typename Format::Fields fields;
  unpack_block<Format>(source, fields);
  std::memcpy(block + Layout::scale(row), &fields.scale, 2);
  if constexpr (Format::kHasOffset) std::memcpy(block + Layout::offset(row), &fields.offset, 2);
  for (int group = 0; group < Format::kGroups; ++group) {
    for (int i = 0; i < Layout::kSubScalesPerGroup; ++i) {
      block[Layout::sub_scales(group, row) + i] =
          fields.sub_scales[group * Layout::kSubScalesPerGroup + i];
    }
    if constexpr (Layout::kHasSubOffsets) {
      block[Layout::sub_offset(group, row)] = fields.sub_offsets[group];
    }
    const uint8_t* stored = fields.stored + group * kGroupSize;
    uint32_t planes[Format::kBits] = {};
#pragma GCC unroll 8
    for (int quad = 0; quad < kQuads; ++quad) {
      const uint32_t low = load_u16(stored + weight_in_quad(quad, 0));
      const uint32_t high = load_u16(stored + weight_in_quad(quad, 2));
      add_quad_to_planes<Format::kBits>(low | high << 16, quad, planes);
    }
#pragma GCC unroll 8
    for (int index = 0; index < Format::kBits; ++index) {
      std::memcpy(block + Layout::plane(group, index, row), &planes[index], 4);
    }
  }
}

template <class Format>
typename Format::Fields fields_of(const uint8_t* block, int row) {
  using Layout = PackedBlock<Format>;
  typename Format::Fields fields{};
  fields.scale = load_u16(block + Layout::scale(row));
  if constexpr (Format::kHasOffset) fields.offset = load_u16(block + Layout::offset(row));
  for (int group = 0; group < Format::kGroups; ++group) {
    for (int i = 0; i < Layout::kSubScalesPerGroup; ++i) {
      fields.sub_scales[group * Layout::kSubScalesPerGroup + i] =
          block[Layout::sub_scales(group, row) + i];
    }
    if constexpr (Layout::kHasSubOffsets) {
      fields.sub_offsets[group] = block[Layout::sub_offset(group, row)];
    }
    const auto plane = [&](int index) {
      return load_u32(block + Layout::plane(group, index, row));
    };
    for (int quad = 0; quad < kQuads; ++quad) {
      const auto codes = quad_from_planes<Format::kBits, uint32_t>(plane, quad);
      for (int byte = 0; byte < 4; ++byte) {
        fields.stored[group * kGroupSize + weight_in_quad(quad, byte)] = codes >> 8 * byte;
      }
    }
  }
  return fields;
}

template <class Format>
void pack_panel(const Weight& weight, int panel, uint8_t* packed) {
  const int rows = std::min(kPanelRows, weight.rows - panel * kPanelRows);
  const size_t stride = row_bytes(weight.type, weight.columns);
  const uint8_t* source = weight.row(panel * kPanelRows);
  for (size_t at = 0; at < stride; at += Format::kBytes, packed += packed_block_bytes<Format>()) {
    for (int row = 0; row < rows; ++row) {
      if constexpr (Format::kQuantized) {
        pack_block<Format>(source + row * stride + at, row, packed);
      } else {
        std::memcpy(packed + row * Format::kBytes, source + row * stride + at, Format::kBytes);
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
      const size_t panel_bytes = weight.columns / Format::kWeights * packed_block_bytes<Format>();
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
  const uint8_t* block = matrix.data + row / kPanelRows * matrix.panel_bytes;
  visit_format(matrix.type, [&]<class Format>(Format) {
    for (size_t at = 0; at < out.size(); at += Format::kWeights) {
      if constexpr (Format::kQuantized) {
        const auto fields = fields_of<Format>(block, row % kPanelRows);
        for (int i = 0; i < Format::kWeights; ++i) out[at + i] = decode_weight<Format>(fields, i);
      } else {
        out[at] = Format::load(block + row % kPanelRows * Format::kBytes);
      }
      block += packed_block_bytes<Format>();
    }
  });
}

}  // namespace isobit::cpu
