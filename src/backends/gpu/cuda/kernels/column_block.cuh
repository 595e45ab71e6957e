#pragma once

// What a block of a prefill matmul takes, and where its totals go. It has 128 rows and walks the
// slices in turn; or, with more than one block along z, one slice, for args.slice_sums.

#include "backends/gpu/cuda/kernels/matmul_parts.cuh"
#include "backends/gpu/cuda/kernels/unpack_group.cuh"

namespace isobit::gpu {

inline constexpr int kBlockTiles = 8;
inline constexpr int kBlockRows = kBlockTiles * kTileRows;

// Of six tilings timed on an H200, this was the fastest for every format: four warps, each with two
// tiles of rows and all of the block's 64 columns.
inline constexpr int kBlockWarps = 4;
inline constexpr int kWarpTiles = kBlockTiles / kBlockWarps;
inline constexpr int kColumnTiles = 8;
inline constexpr int kBlockColumns = kColumnTiles * kTileColumns;
static_assert(kColumnPadding == kBlockColumns);

template <class Format>
struct WeightStage {
  // The warp's own tiles.
  ISOBIT_DEVICE void load(StepRegisters<Format> (&registers)[kWarpTiles]) const {
#pragma unroll
    for (int i = 0; i < kWarpTiles; ++i) {
      const int tile = warp_index() % kBlockWarps * kWarpTiles + i;
      registers[i].load(
          reinterpret_cast<const uint8_t*>(codes[tile]),
          WeightStep<Format>::kHasBlockScales ? block_scales[tile][lane_index() / 4] : uint2{},
          [](const auto* from) { return *from; });
    }
  }

  uint4 codes[kBlockTiles][WeightStep<Format>::kBytes / 16];
  uint2 block_scales[kBlockTiles][8];
};

// The finished slices of one tile of rows and one of columns, for each thread.
using BlockTotals = float4[kBlockWarps * kWarp];
inline constexpr int kTotals = kWarpTiles * kColumnTiles;

// totals(i * kTiles + j) is a float4, for the warp's tile i and tile j of columns.
template <int kTiles, class Totals>
ISOBIT_DEVICE void add_slice(const float (&acc)[kWarpTiles][kTiles][2][2], const Totals& totals) {
#pragma unroll
  for (int i = 0; i < kWarpTiles * kTiles; ++i) {
    const float4 sum = totals(i);
    const auto& more = acc[i / kTiles][i % kTiles];
    totals(i) = {sum.x + more[0][0], sum.y + more[0][1], sum.z + more[1][0], sum.w + more[1][1]};
  }
}

template <bool kWide>
struct ColumnBlock {
  static constexpr int kColumnsPerToken = columns_per_token(kWide);

  ISOBIT_DEVICE ColumnBlock(const MatMulArgs& call, dim3 blocks, uint3 own)
      : args(call),
        grid(blocks),
        index(own),
        row_block(index.y),
        target(find_part(call, kBlockTiles, row_block)),
        slice_steps(slice_length(target.matrix.columns) / kStepWeights),
        first(index.z * slice_steps),
        last(one_slice() ? min(first + slice_steps, target.matrix.steps) : target.matrix.steps),
        first_column(index.x * kBlockColumns) {
    if (args.routing.groups.pairs == nullptr) {
      columns = args.rows.header->count * kColumnsPerToken - first_column;
      return;
    }
    wait_for_inputs();
    const ExpertBlock block = args.routing.groups.blocks[index.x];
    expert = block.expert;
    columns = block.count * kColumnsPerToken;
  }

  // The block with only one half of the columns.
  ISOBIT_DEVICE ColumnBlock half(int which) const {
    ColumnBlock own = *this;
    own.first_column += which * kBlockColumns / 2;
    own.columns = min(columns - which * kBlockColumns / 2, kBlockColumns / 2);
    return own;
  }

  ISOBIT_DEVICE bool one_slice() const { return grid.z > 1; }

  // The place in the matrix of the block's tile i. Those past the end repeat the last.
  ISOBIT_DEVICE size_t tile(int i) const {
    const int tiles = target.matrix.tiles;
    return expert * tiles + min(row_block * kBlockTiles + i, tiles - 1);
  }

  // Totals in registers need the loop unrolled, but its instructions take long to fetch.
  template <int kUnrolled = kColumnTiles, class Totals>
  ISOBIT_DEVICE void store(const Totals& totals) const {
    const DeviceMatrix& matrix = target.matrix;
    const int stride = one_slice() ? grid.y * kBlockRows : matrix.rows;
    float* out = one_slice()
                     ? args.slice_sums + static_cast<size_t>(index.z) * args.rows.count * stride +
                           index.y * kBlockRows
                     : target.out + row_block * kBlockRows;
    const int first_row = warp_index() % kBlockWarps * kWarpTiles * kTileRows + lane_index() / 4;
    const int row = row_block * kBlockRows + first_row;
    const int rows = matrix.rows - row;
    out += first_row;
    // No total is -0, so adding +0 changes nothing.
    float biases[2 * kWarpTiles] = {};
#pragma unroll
    for (int i = 0; i < 2 * kWarpTiles; ++i) {
      if (target.bias != nullptr && !one_slice() && i * 8 < rows)
        biases[i] = target.bias[expert * matrix.rows + row + i * 8];
    }
    const int* pairs = args.routing.groups.pairs;
#pragma unroll kUnrolled
    for (int j = 0; j < kColumnTiles && j * kTileColumns < columns; ++j) {
      const float4 sums[kWarpTiles] = {totals(j), totals(kColumnTiles + j)};
#pragma unroll
      for (int half = 0; half < 2; half += kColumnsPerToken) {
        const int column = j * kTileColumns + lane_index() % 4 * 2 + half;
        const int place = (first_column + column) / kColumnsPerToken;
        const int token = column >= columns ? -1 : pairs != nullptr ? pairs[place] : place;
        if (token < 0) continue;
        float* own = out + static_cast<size_t>(token) * stride;
#pragma unroll
        for (int i = 0; i < 2 * kWarpTiles; ++i) {
          if (i * 8 < rows) own[i * 8] = part(sums[i / 2], i % 2 * 2 + half) + biases[i];
        }
      }
    }
  }

  const MatMulArgs& args;
  dim3 grid;
  uint3 index;
  int row_block;  // within the target
  const MatMulArgs::Part& target;
  int slice_steps;
  int first;  // this and the next are steps
  int last;
  int first_column;
  int expert = 0;
  int columns;  // in use from the block's first on; it has nothing to do unless that is positive
};

// Only on Hopper, and for the commonest formats.
bool has_teams(const MatMulArgs& args);
// It does any gating too. A block then takes all slices, of kBlockTiles / 2 tiles of each part.
void multiply_in_teams(const Queue& queue, const MatMulArgs& args, dim3 grid, bool beside);

}  // namespace isobit::gpu
