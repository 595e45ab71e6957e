// Packs weights into fragments, and gathers embedding rows back out of them.

#include "backends/gpu/cuda/kernels/unpack_group.cuh"
#include "backends/gpu/plan/packing.h"
#include "formats/long_rows.h"

namespace isobit::gpu {
namespace {

constexpr int kThreads = kPackers;

template <class Format>
__global__ void pack_kernel(DeviceMatrix matrix, const uint8_t* source, size_t stride,
                            int first_tile, int rows) {
  __shared__ PackingSpace<Format> space;
  const PairPacker<Format> packer = {matrix,
                                     source,
                                     stride,
                                     first_tile,
                                     rows,
                                     static_cast<int>(blockIdx.y),
                                     static_cast<int>(blockIdx.x)};
  packer.unpack(space, threadIdx.x);
  __syncthreads();
  packer.pack(space, threadIdx.x);
  __syncthreads();
  packer.store(space, threadIdx.x);
}

template <class Format>
__global__ void pack_floats_kernel(DeviceMatrix matrix, const uint8_t* source, int first_row) {
  const int column = blockIdx.y * kThreads + threadIdx.x;
  if (column >= matrix.columns) return;
  const uint8_t* from =
      source + (static_cast<size_t>(blockIdx.x) * matrix.columns + column) * Format::kBytes;
  memcpy(float_weight<Format>(matrix, first_row + blockIdx.x, column), from, Format::kBytes);
}

// These two read what a step holds of one weight into the start of a block's fields.
template <class Format>
ISOBIT_DEVICE void read_code(const uint8_t* step, int row, int index,
                             typename Format::Fields& fields) {
  using Layout = WeightStep<Format>;
  constexpr int kLow = kLowBits<Format>;
  const CodePlace place = place_of<Format>(row, index);
  int code = step[place.high] >> place.high_shift << kLow;
  if constexpr (kLow > 0) code |= step[place.low] >> place.low_shift & ((1 << kLow) - 1);
  fields.stored[0] = (code & ((1 << Format::kBits) - 1)) ^ Format::kZero;

  const uint8_t* field = step + Layout::field(row, index / kGroupSize);
  if constexpr (Format::kSubScales == SubScales::per_16) {
    const uint8_t byte = field[index / 16 % 2] - 128;
    fields.sub_scales[0] = Format::kHasOffset ? byte & 15 : byte;
    fields.sub_offsets[0] = byte >> 4;
  } else if constexpr (Format::kSubScales == SubScales::per_32) {
    fields.sub_scales[0] = field[0] - 128;
    if constexpr (Format::kHasOffset) fields.sub_offsets[0] = field[1] - 128;
  } else {
    fields.scale = Format::kScaleIsExponent ? *field : load_u16(field);
    if constexpr (Format::kHasOffset)
      fields.offset = load_u16(step + Layout::field(row, index / kGroupSize, 1));
  }
}

template <class Format>
ISOBIT_DEVICE void read_record(const uint8_t* step, int row, int index, CodebookFields& fields) {
  using Layout = WeightStep<Format>;
  const int group = index / kGroupSize;
  const int half = index / 16 % 2;
  uint32_t bytes = 0;
  if constexpr (RecordLayout<Format>::kBytes > 0) {
    for (int i = 0; i < RecordLayout<Format>::kBytes; ++i)
      bytes |= step[Layout::record_byte(row, group, i)] << 8 * i;
  }
  const auto word = [&](int i) { return load_u32(step + Layout::record_word(row, group, i)); };
  const RecordReader<Format, uint32_t> record(word, bytes);
  const uint32_t nibbles =
      record.nibbles(kDeviceEntries<typename Format::Codebook>.of, half, index / 4 % 4);
  fields.stored[0] = nibbles >> 4 * nibble_of_weight(index % 4) & 15;
  fields.sub_scales[0] =
      record.sub_scales() >> (Format::kSubScales == SubScales::per_16 ? 16 * half : 0);
}

template <class Format>
ISOBIT_DEVICE float gather(const DeviceMatrix& matrix, int table_row, int column) {
  using Layout = WeightStep<Format>;
  const int row = table_row % kTileRows;
  const size_t step =
      static_cast<size_t>(table_row / kTileRows) * matrix.steps + column / kStepWeights;
  typename Format::Fields fields;
  const uint8_t* bytes = matrix.data + step * Layout::kBytes;
  if constexpr (Format::kHasCodebook) {
    read_record<Format>(bytes, row, column % kStepWeights, fields);
  } else {
    read_code<Format>(bytes, row, column % kStepWeights, fields);
  }
  if constexpr (Layout::kHasBlockScales) {
    const uint16_t* halves = block_scale_of(matrix, step, row);
    fields.scale = halves[0];
    fields.offset = halves[2];
  }
  return decode_weight<Format>(fields, 0);
}

// Without a step's rows, it takes the table's in order.
template <class Format>
__global__ void embed_kernel(Rows rows, DeviceMatrix table, op::Embed::By by, float* out) {
  let_next_kernel_start();
  const int column = blockIdx.y * kThreads + threadIdx.x;
  const bool in_order = rows.header == nullptr;
  if (column >= table.columns || (!in_order && blockIdx.x >= rows.header->count)) return;
  const int token = in_order ? blockIdx.x : index_for(rows.info[blockIdx.x], by);
  float weight = 0;
  if constexpr (Format::kQuantized) {
    weight = gather<Format>(table, token, column);
  } else {
    weight = Format::load(float_weight<Format>(table, token, column));
  }
  wait_for_inputs();
  out[static_cast<size_t>(blockIdx.x) * table.columns + column] = weight;
}

}  // namespace

void pack_rows(const Queue& queue, const DeviceMatrix& matrix, const uint8_t* source, int first_row,
               int rows) {
  if (has_long_rows(matrix.type)) return pack_long_rows(queue, matrix, source, first_row, rows);
  const Queue in_turn = queue.in_turn();
  visit_format(matrix.type, [&](auto format) {
    using Format = decltype(format);
    if constexpr (Format::kQuantized) {
      const dim3 grid(divide_up(matrix.steps, 2), divide_up(rows, kTileRows));
      launch(in_turn, pack_kernel<Format>, grid, kThreads, {}, matrix, source,
             row_bytes(matrix.type, matrix.columns), first_row / kTileRows, rows);
    } else {
      const dim3 grid(rows, divide_up(matrix.columns, kThreads));
      launch(in_turn, pack_floats_kernel<Format>, grid, kThreads, {}, matrix, source, first_row);
    }
  });
}

void unpack_rows(const Queue& queue, const DeviceMatrix& matrix, int rows, float* out) {
  enqueue(queue.in_turn(), call::Embed{{.count = rows}, matrix, {}, out});
}

void enqueue(const Queue& queue, const call::Embed& call) {
  if (has_long_rows(call.table.type)) return embed_long_rows(queue, call);
  visit_format(call.table.type, [&](auto format) {
    const dim3 grid(call.rows.count, divide_up(call.table.columns, kThreads));
    launch(queue, embed_kernel<decltype(format)>, grid, kThreads, {}, call.rows, call.table,
           call.by, call.out);
  });
}

}  // namespace isobit::gpu
