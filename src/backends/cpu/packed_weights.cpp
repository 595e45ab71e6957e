#include "backends/cpu/packed_weights.h"

#include <algorithm>
#include <cstring>

#include "backends/cpu/long_panels.h"
#include "backends/cpu/packed_rows.h"
#include "base/arithmetic.h"
#include "formats/formats.h"
#include "formats/long_rows.h"
#include "weights/requantize.h"
#include "weights/weight_loader.h"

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

void pack(const Weight& weight, size_t panel_bytes, uint8_t* packed, const LongKernels& kernels,
          ThreadPool& pool) {
  // A huge page each, so that threads do not wait for one another's page faults. Requantizing by
  // groups takes far longer than those, and needs smaller runs to keep every thread busy.
  const size_t run_bytes = !weight.file_type            ? 2 << 20
                           : has_long_rows(weight.type) ? 1 << 20
                                                        : 128 << 10;
  const int run_rows = static_cast<int>(divide_up(run_bytes, panel_bytes)) * kPanelRows;
  for_each_row_run(weight, run_rows, pool, [&](int first, int count) {
    uint8_t* panels = packed + first / kPanelRows * panel_bytes;
    if (has_long_rows(weight.type)) return pack_long_panels(weight, first, count, kernels, panels);
    std::vector<uint8_t> scratch;
    const Weight rows = rows_in_type(weight, first, count, scratch);
    visit_format(weight.type, [&]<class Format>(Format) {
      for (int panel = 0; panel < divide_up(count, kPanelRows); ++panel) {
        pack_panel<Format>(rows, panel, panels + panel * panel_bytes);
      }
    });
  });
}

size_t panel_bytes_of(const Weight& weight) {
  if (has_long_rows(weight.type)) return long_panel_bytes(weight.type, weight.columns);
  size_t bytes = 0;
  visit_format(weight.type,
               [&]<class Format>(Format) { bytes = packed_panel_bytes<Format>(weight.columns); });
  return bytes;
}

size_t packed_size(const PackedMatrix& matrix) {
  return round_up<size_t>(divide_up(matrix.rows, kPanelRows) * matrix.panel_bytes, 64);
}

}  // namespace

PackedWeights::PackedWeights(const Graph& graph, const LongKernels& kernels, ThreadPool& pool)
    : graph_(graph), matrices_(graph.weights.size()) {
  for (const Node& node : graph.nodes) {
    const int index = node.multiplied_weight();
    if (index < 0) continue;
    const Weight& weight = graph.weights[index];
    matrices_[index] = {weight.type, weight.rows, weight.columns, panel_bytes_of(weight), nullptr};
  }
  WeightLoader::Recipe recipe = {"packing", kPackerVersion};
  std::vector<size_t> offsets;
  for (size_t index = 0; index < matrices_.size(); ++index) {
    offsets.push_back(recipe.bytes);
    if (matrices_[index].rows == 0) continue;
    recipe.weights.push_back(graph.weights[index]);
    recipe.bytes += packed_size(matrices_[index]);
    if (graph.weights[index].file_type) recipe.activity = "requantizing and packing";
  }
  memory_ = WeightLoader::of(graph)->load(recipe, [&](uint8_t* packed) {
    for (size_t index = 0; index < matrices_.size(); ++index) {
      if (matrices_[index].rows == 0) continue;
      pack(graph.weights[index], matrices_[index].panel_bytes, packed + offsets[index], kernels,
           pool);
    }
    // Reading one run maps the edges of its neighbours, which may have been released already.
    for (const Weight& weight : graph.weights) weight.release(0, weight.rows);
  });
  for (size_t index = 0; index < matrices_.size(); ++index) {
    if (matrices_[index].rows > 0) matrices_[index].data = memory_.get() + offsets[index];
  }
}

void PackedWeights::decode_row(int weight, int row, std::span<float> out) const {
  const PackedMatrix& matrix = matrices_[weight];
  if (matrix.data == nullptr) {
    std::vector<uint8_t> scratch;
    const Weight source = rows_in_type(graph_.weights[weight], row, 1, scratch);
    isobit::decode_row(source.type, source.data, out);
    return;
  }
  decode_packed_row(matrix, row, out);
}

}  // namespace isobit::cpu
