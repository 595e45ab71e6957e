// Packs weights that the CPU has packed already: the host keeps no other copy of lent experts.

#include "backends/cpu/long_layout.h"
#include "backends/cpu/panel_fields.h"
#include "backends/gpu/cuda/borrower.h"
#include "backends/gpu/cuda/kernels/common.cuh"
#include "backends/gpu/plan/packing.h"
#include "formats/long_rows.h"

namespace isobit::gpu {
namespace {

static_assert(cpu::kPanelRows == kTileRows);

// A block takes a pair of steps of a panel, and a thread reads one group of one row.
template <class Format>
__global__ void __launch_bounds__(kPackers)
    repack_kernel(DeviceMatrix matrix, const uint8_t* panels, size_t panel_bytes, int first_tile) {
  using Panel = cpu::PackedBlock<Format>;
  __shared__ PackingSpace<Format> space;
  PairPacker<Format> packer = {matrix};
  packer.first_tile = first_tile;
  packer.tile = static_cast<int>(blockIdx.x);
  packer.pair = static_cast<int>(blockIdx.y);
  // With no rows, this only clears.
  packer.unpack(space, threadIdx.x);
  __syncthreads();

  const int row = threadIdx.x % kTileRows;
  const int in_pair = threadIdx.x / kTileRows;
  const int in_row = packer.pair * 2 * kStepGroups + in_pair;
  const int group = in_pair % Format::kGroups;
  const uint8_t* panel = panels + packer.tile * panel_bytes;
  const uint8_t* header = panel + Panel::header_of(in_row);
  const auto plane = [&](int index) {
    return *reinterpret_cast<const uint32_t*>(panel + Panel::planes_of(in_row) +
                                              Panel::plane(index, row));
  };
  auto& fields = space.fields[row][in_pair / Format::kGroups];
  if (in_row * kGroupSize < matrix.columns) {
    if (group == 0) cpu::read_scales<Format>(header, row, fields);
    if constexpr (!Format::kHasCodebook)
      cpu::read_codes<Format>(header, plane, group, row, fields, group);
  }
  __syncthreads();
  if constexpr (Format::kHasCodebook) {
    // Both backends keep the same records.
    PackedRecord record = {{}, cpu::read_record_bytes<Format>(header, group, row)};
    for (int i = 0; i < RecordLayout<Format>::kWords; ++i) record.words[i] = plane(i);
    store_record<Format>(record, row, group, packer.step(space, group / kStepGroups));
    if (group == 0) packer.store_block_scales(fields, row);
  } else {
    packer.pack(space, threadIdx.x);
  }
  __syncthreads();
  packer.store(space, threadIdx.x);
}

// A thread gathers 16 bytes of one row.
template <class Element>
__global__ void __launch_bounds__(kPackers)
    float_rows_kernel(const Element* panels, int columns, Element* rows) {
  constexpr int kElements = kVectorBytes / sizeof(Element);
  const size_t first_row = blockIdx.x * kTileRows;
  const int row = threadIdx.x % kTileRows;
  const int first = (blockIdx.y * kPackers + threadIdx.x) / kTileRows * kElements;
  if (first >= columns) return;
  struct alignas(kVectorBytes) Vector {
    Element of[kElements];
  } vector;
#pragma unroll
  for (int i = 0; i < kElements; ++i)
    vector.of[i] = panels[first_row * columns + (first + i) * kTileRows + row];
  *reinterpret_cast<Vector*>(rows + (first_row + row) * columns + first) = vector;
}

// A block gathers this many words of each row of a panel. Rows of either format are whole runs.
constexpr int kRunWords = kLongBlock / 4;

__global__ void __launch_bounds__(kPackers)
    long_rows_kernel(const uint8_t* panels, size_t panel_bytes, uint32_t* rows, size_t row_words) {
  static_assert(kLongRowScaleBytes == sizeof(uint32_t));
  const uint8_t* panel = panels + blockIdx.x * panel_bytes;
  const int row = threadIdx.x % kTileRows;
  uint32_t* out = rows + (blockIdx.x * kTileRows + row) * row_words;
  if (blockIdx.y == 0 && threadIdx.x < kTileRows)
    out[0] = bits_of(reinterpret_cast<const cpu::LongPanelHeader*>(panel)->scales[row]);
#pragma unroll
  for (int i = 0; i < kRunWords; i += kPackers / kTileRows) {
    const int word = blockIdx.y * kRunWords + i + threadIdx.x / kTileRows;
    out[1 + word] = *reinterpret_cast<const uint32_t*>(panel + cpu::long_word_offset(word, row));
  }
}

}  // namespace

void pack_panels(const Queue& queue, const DeviceMatrix& matrix, const uint8_t* panels,
                 size_t panel_bytes, int first_row, int count, uint8_t* rows) {
  const int tiles = count / kTileRows;
  if (has_long_rows(matrix.type)) {
    const size_t row_words = row_bytes(matrix.type, matrix.columns) / sizeof(uint32_t);
    launch(queue, long_rows_kernel, dim3(tiles, (row_words - 1) / kRunWords), kPackers, {}, panels,
           panel_bytes, reinterpret_cast<uint32_t*>(rows), row_words);
    return pack_rows(queue, matrix, rows, first_row, count);
  }
  visit_format(matrix.type, [&](auto format) {
    using Format = decltype(format);
    if constexpr (Format::kQuantized) {
      launch(queue, repack_kernel<Format>, dim3(tiles, divide_up(matrix.steps, 2)), kPackers, {},
             matrix, panels, panel_bytes, first_row / kTileRows);
    } else {
      using Element = std::conditional_t<Format::kBytes == 2, uint16_t, uint32_t>;
      const dim3 grid(tiles, divide_up<size_t>(panel_bytes, kPackers * kVectorBytes));
      launch(queue, float_rows_kernel<Element>, grid, kPackers, {},
             reinterpret_cast<const Element*>(panels), matrix.columns,
             reinterpret_cast<Element*>(rows));
      pack_rows(queue, matrix, rows, first_row, count);
    }
  });
}

}  // namespace isobit::gpu
