// Packs weights into fragments, and gathers embedding rows back out of them.

#include "backends/gpu/kernels/common.cuh"
#include "formats/formats.h"

namespace isobit::gpu {
namespace {

constexpr int kThreads = 128;
constexpr int kPairWeights = 2 * kStepWeights;

// Where the bits of one code are, in a step: `high` has its byte or top nibble, `low` the rest.
struct CodePlace {
  int high;
  int high_shift;
  int low;
  int low_shift;
};

template <class Format>
ISOBIT_DEVICE CodePlace place_of(int row, int index) {
  const int group = index / kGroupSize;
  const int lane = row % 8 * 4 + index % 16 / 4;
  const int word = index % kGroupSize / 16 * 2 + row / 8;
  const auto in_plane = [&](int plane) {
    return (plane * kWarp + lane) * 16 + word * 4 + index % 4;
  };
  if constexpr (Format::kBits == 8) return {in_plane(group), 0, 0, 0};
  const int single = WeightStep<Format>::kSingleBits + lane * 8 + word / 2 * 4 + index % 4;
  return {in_plane(group / 2), group % 2 == 0 ? 4 : 0, Format::kBits == 6 ? in_plane(2) : single,
          Format::kBits == 6 ? 2 * group : word % 2 * 4 + group};
}

// The byte of a step where a row's field for a group starts: its f16 scale, or its first sub-scale.
template <class Format>
ISOBIT_DEVICE int field_of(int row, int group) {
  return WeightStep<Format>::kWords + row % 8 * 16 + group * 4 + row / 8 * 2;
}

constexpr int kSecondWordSet = 8 * sizeof(uint4);

// A block packs two steps of a tile.
template <class Format>
__global__ void pack_kernel(DeviceMatrix matrix, const uint8_t* source, int first_tile, int rows) {
  using Layout = WeightStep<Format>;
  constexpr int kBlocks = kPairWeights / Format::kWeights;
  constexpr int kLowBits = Format::kBits == 8 ? 0 : Format::kBits - 4;
  __shared__ typename Format::Fields fields[kTileRows][kBlocks];
  __shared__ uint4 packed[2][Layout::kBytes / 16];
  const int tile = first_tile + blockIdx.y;
  const int row_blocks = matrix.columns / Format::kWeights;

  if (threadIdx.x < kTileRows * kBlocks) {
    const int row = blockIdx.y * kTileRows + threadIdx.x / kBlocks;
    const int block = blockIdx.x * kBlocks + threadIdx.x % kBlocks;
    auto& unpacked = fields[threadIdx.x / kBlocks][threadIdx.x % kBlocks];
    unpacked = {};
    if (row < rows && block < row_blocks) {
      unpack_block<Format>(
          source + (static_cast<size_t>(row) * row_blocks + block) * Format::kBytes, unpacked);
    }
  }
  for (int i = threadIdx.x; i < 2 * Layout::kBytes / 16; i += kThreads) (&packed[0][0])[i] = {};
  __syncthreads();

  // A thread takes the codes of one lane of one step, since they share bytes with no others.
  if (threadIdx.x < 2 * kWarp) {
    auto* step = reinterpret_cast<uint8_t*>(packed[warp_index()]);
    for (int row = lane_index() / 4; row < kTileRows; row += 8) {
      for (int i = 0; i < kStepWeights / 4; ++i) {
        const int index = i / 4 * 16 + lane_index() % 4 * 4 + i % 4;
        const int in_pair = warp_index() * kStepWeights + index;
        const int code =
            fields[row][in_pair / Format::kWeights].stored[in_pair % Format::kWeights] ^
            Format::kZero;
        const CodePlace place = place_of<Format>(row, index);
        step[place.high] |= code >> kLowBits << place.high_shift;
        if constexpr (kLowBits > 0)
          step[place.low] |= (code & ((1 << kLowBits) - 1)) << place.low_shift;
      }
    }
  }
  static_assert(kThreads == kTileRows * 2 * kStepGroups);
  const int row = threadIdx.x / (2 * kStepGroups);
  const int group = threadIdx.x % (2 * kStepGroups);
  const auto& block = fields[row][group / Format::kGroups];
  uint8_t* field = reinterpret_cast<uint8_t*>(packed[group / kStepGroups]) +
                   field_of<Format>(row, group % kStepGroups);
  if constexpr (!Layout::kHasBlockScales) {
    *reinterpret_cast<uint16_t*>(field) = block.scale;
    if constexpr (Format::kHasOffset)
      *reinterpret_cast<uint16_t*>(field + kSecondWordSet) = block.offset;
  } else {
    constexpr bool kHalves = Format::kSubScales == SubScales::per_16;
    field[0] = block.sub_scales[kHalves ? 2 * group : group] + 128;
    field[1] = (kHalves ? block.sub_scales[2 * group + 1] : block.sub_offsets[group]) + 128;
    if (group == 0) {
      auto* halves = reinterpret_cast<uint16_t*>(
          &matrix.block_scales[(static_cast<size_t>(tile) * gridDim.x + blockIdx.x) * 8 + row % 8]);
      halves[row / 8] = block.scale;
      halves[2 + row / 8] = block.offset;
    }
  }
  __syncthreads();

  const int steps = min(2, matrix.steps - 2 * static_cast<int>(blockIdx.x));
  auto* out = reinterpret_cast<uint4*>(
      matrix.data + (static_cast<size_t>(tile) * matrix.steps + 2 * blockIdx.x) * Layout::kBytes);
  for (int i = threadIdx.x; i < steps * Layout::kBytes / 16; i += kThreads)
    out[i] = (&packed[0][0])[i];
}

template <class Format>
ISOBIT_DEVICE uint8_t* float_weight(const DeviceMatrix& matrix, int row, int column) {
  constexpr int kPerStep = 16 / Format::kBytes;
  const size_t step = static_cast<size_t>(row / kWarp) * matrix.steps + column / kPerStep;
  return matrix.data + (step * kWarp + row % kWarp) * 16 + column % kPerStep * Format::kBytes;
}

template <class Format>
__global__ void pack_floats_kernel(DeviceMatrix matrix, const uint8_t* source, int first_row) {
  const int column = blockIdx.y * kThreads + threadIdx.x;
  if (column >= matrix.columns) return;
  const uint8_t* from =
      source + (static_cast<size_t>(blockIdx.x) * matrix.columns + column) * Format::kBytes;
  memcpy(float_weight<Format>(matrix, first_row + blockIdx.x, column), from, Format::kBytes);
}

template <class Format>
ISOBIT_DEVICE float gather(const DeviceMatrix& matrix, int table_row, int column) {
  using Layout = WeightStep<Format>;
  constexpr int kLowBits = Format::kBits == 8 ? 0 : Format::kBits - 4;
  const int row = table_row % kTileRows;
  const int index = column % kStepWeights;
  const size_t step_index =
      static_cast<size_t>(table_row / kTileRows) * matrix.steps + column / kStepWeights;
  const uint8_t* step = matrix.data + step_index * Layout::kBytes;
  const CodePlace place = place_of<Format>(row, index);
  int code = step[place.high] >> place.high_shift << kLowBits;
  if constexpr (kLowBits > 0) code |= step[place.low] >> place.low_shift & ((1 << kLowBits) - 1);

  // A block that holds this weight first.
  typename Format::Fields fields;
  fields.stored[0] = (code & ((1 << Format::kBits) - 1)) ^ Format::kZero;
  const uint8_t* field = step + field_of<Format>(row, index / kGroupSize);
  if constexpr (Layout::kHasBlockScales) {
    const auto* halves =
        reinterpret_cast<const uint16_t*>(&matrix.block_scales[step_index / 2 * 8 + row % 8]);
    fields.scale = halves[row / 8];
    fields.offset = halves[2 + row / 8];
    fields.sub_scales[0] =
        field[Format::kSubScales == SubScales::per_16 ? index / 16 % 2 : 0] - 128;
    fields.sub_offsets[0] = field[1] - 128;
  } else {
    fields.scale = load_u16(field);
    if constexpr (Format::kHasOffset) fields.offset = load_u16(field + kSecondWordSet);
  }
  return decode_weight<Format>(fields, 0);
}

template <class Format>
__global__ void embed_kernel(Rows rows, DeviceMatrix table, op::Embed::By by, float* out) {
  let_next_kernel_start();
  const int column = blockIdx.y * kThreads + threadIdx.x;
  if (blockIdx.x >= rows.header->count || column >= table.columns) return;
  const RowInfo& info = rows.info[blockIdx.x];
  const int token = by == op::Embed::By::token      ? info.token
                    : by == op::Embed::By::position ? info.position
                                                    : info.segment;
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
  const Queue in_turn = queue.in_turn();
  visit_format(matrix.type, [&](auto format) {
    using Format = decltype(format);
    if constexpr (Format::kQuantized) {
      const dim3 grid(divide_up(matrix.steps, 2), divide_up(rows, kTileRows));
      launch(in_turn, pack_kernel<Format>, grid, kThreads, 0, matrix, source, first_row / kTileRows,
             rows);
    } else {
      const dim3 grid(rows, divide_up(matrix.columns, kThreads));
      launch(in_turn, pack_floats_kernel<Format>, grid, kThreads, 0, matrix, source, first_row);
    }
  });
}

void embed(const Queue& queue, const Rows& rows, const DeviceMatrix& table, op::Embed::By by,
           float* out) {
  visit_format(table.type, [&](auto format) {
    const dim3 grid(rows.count, divide_up(table.columns, kThreads));
    launch(queue, embed_kernel<decltype(format)>, grid, kThreads, 0, rows, table, by, out);
  });
}

}  // namespace isobit::gpu
