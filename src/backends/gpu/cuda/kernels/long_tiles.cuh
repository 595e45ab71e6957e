#pragma once

// What the matmuls of r8 and q16 share: how they are cut into tiles, and how sums become floats.

#include "backends/gpu/cuda/kernels/matmul_parts.cuh"

namespace isobit::gpu {

// Neighbouring lines of the input that take the same weights.
struct ColumnRun {
  int index;
  int expert;
  int first;
  int count;
};

// A tile is `lines` of one part's weights times a run of at most `columns`.
struct LongTiling {
  LongTiling(const call::MultiplyLong& args, int tile_lines, int tile_columns)
      : lines(tile_lines),
        columns(tile_columns),
        line_blocks(count_row_blocks(args, lines / kTileRows)),
        splits(divide_up(args.longest_run(), columns)),
        most_runs(splits * (args.routing.routes == nullptr ? 1
                            : args.routing.groups.pairs == nullptr
                                ? args.rows.count * args.routing.chosen
                                : most_expert_blocks(args.rows.count, args.routing))) {}

  // With experts, these two need the inputs.
  ISOBIT_DEVICE int count_runs(const call::MultiplyLong& args) const {
    const ExpertRouting& routing = args.routing;
    if (routing.groups.pairs != nullptr) return *routing.groups.block_count * splits;
    const int tokens = args.rows.header->count;
    if (routing.routes != nullptr) return tokens * routing.chosen;
    return divide_up(tokens * columns_per_token(args.codes.wide), columns);
  }

  ISOBIT_DEVICE ColumnRun run(const call::MultiplyLong& args, int index) const {
    const ExpertRouting& routing = args.routing;
    const int each = columns_per_token(args.codes.wide);
    if (routing.routes != nullptr && routing.groups.pairs == nullptr)
      return {index, expert_of(routing, index), index / routing.pairs_per_input * each, each};
    const ExpertBlock block = routing.routes == nullptr ? ExpertBlock{0, 0, args.rows.header->count}
                                                        : routing.groups.blocks[index / splits];
    const int done = index % splits * columns;
    return {index, block.expert, block.first * each + done,
            min(block.count * each - done, columns)};
  }

  int lines;
  int columns;
  int line_blocks;
  int splits;  // of all the columns, or of a block of an expert's
  int most_runs;
};

struct LongTile {
  ISOBIT_DEVICE LongTile(const call::MultiplyLong& args, const LongTiling& tiling, int line_block,
                         int run_index)
      : run(tiling.run(args, run_index)),
        part(find_part(args, tiling.lines / kTileRows, line_block)),
        weights(long_rows_of(part.matrix, max(args.routing.experts, 1))),
        line_in_expert(line_block * tiling.lines),
        first_line(run.expert * part.matrix.tiles * kTileRows + line_in_expert),
        lines(max(min(part.matrix.tiles * kTileRows - line_in_expert, tiling.lines), 0)) {}

  ColumnRun run;
  const MatMulArgs::Part& part;
  LongRows weights;
  int line_in_expert;
  int first_line;
  int lines;
};

struct alignas(8) ColumnTarget {
  float scale;
  int token;  // or pair; -1 for none
};

// `column` counts from the start of the run, and may lie outside it.
ISOBIT_DEVICE ColumnTarget target_of(const call::MultiplyLong& args, const ColumnRun& run,
                                     int column) {
  if (column < 0 || column >= run.count) return {1, -1};
  const int place = (run.first + column) >> (args.codes.wide ? 1 : 0);
  const ExpertRouting& routing = args.routing;
  return {args.codes.scales[place], routing.groups.pairs != nullptr ? routing.groups.pairs[place]
                                    : routing.routes != nullptr     ? run.index
                                                                    : place};
}

// The compiler would branch around these, and then overlap none of them.
ISOBIT_DEVICE void store_if(bool wanted, float* to, float x) {
#if ISOBIT_PORTABLE_KERNELS
  if (wanted) *to = x;
#else
  asm volatile(
      "{.reg .pred p; setp.ne.b32 p, %0, 0; @p st.global.f32 [%1], %2;}" ::"r"(int{wanted}),
      "l"(to), "f"(x));
#endif
}

ISOBIT_DEVICE void store_if(bool wanted, float* to, float2 x) {
#if ISOBIT_PORTABLE_KERNELS
  if (wanted) *reinterpret_cast<float2*>(to) = x;
#else
  asm volatile("{.reg .pred p; setp.ne.b32 p, %0, 0; @p st.global.v2.f32 [%1], {%2, %3};}" ::"r"(
                   int{wanted}),
               "l"(to), "f"(x.x), "f"(x.y));
#endif
}

// `factors` are the scales of a lane's two rows, and their biases. q16 has only the first result.
ISOBIT_DEVICE float4 scale_sums(int4 sums, float4 factors, ColumnTarget even, ColumnTarget odd,
                                bool wide) {
  const auto product = [&](auto sum, int row, ColumnTarget column) {
    return scale_long_sum(static_cast<float>(sum), part(factors, row), column.scale) +
           part(factors, 2 + row);
  };
  if (wide)
    return {product(int64_t{sums.x} * 65536 + (int64_t{sums.y} + sums.z) * 256 + sums.w, 0, even)};
  return {product(sums.x, 0, even), product(sums.y, 0, odd), product(sums.z, 1, even),
          product(sums.w, 1, odd)};
}

// Stores what a lane has of kTileRows lines: two rows of r8, or one of q16.
class ProductWriter {
 public:
  // `line` counts from the start of the tile.
  ISOBIT_DEVICE ProductWriter(const LongTile& tile, int line, bool wide)
      : rows_(tile.part.matrix.rows) {
    const int row = (tile.line_in_expert + line + lane_index() / 4 * 2) >> (wide ? 1 : 0);
    owned_ = line < tile.lines ? min(rows_ - row, wide ? 1 : 2) : 0;
    out_ = tile.part.out + row;
    const int among_all = tile.run.expert * rows_ + row;
#pragma unroll
    for (int i = 0; i < 2; ++i) {
      scales_[i] = i < owned_ ? tile.weights.scales[among_all + i] : 0;
      // Adding -0 changes no bit.
      biases_[i] = i < owned_ && tile.part.bias != nullptr ? tile.part.bias[among_all + i] : -0.0f;
    }
  }

  ISOBIT_DEVICE float4 factors() const { return {scales_[0], scales_[1], biases_[0], biases_[1]}; }

  ISOBIT_DEVICE bool has_whole_pairs() const { return rows_ % 2 == 0; }

  // For another matrix of the same shape.
  ISOBIT_DEVICE void redirect(const float* from, float* to) { out_ = to + (out_ - from); }

  template <bool kWholePairs = false>
  ISOBIT_DEVICE void store(float4 x, ColumnTarget even, ColumnTarget odd, bool wide) const {
    if (wide) return store_if(even.token >= 0 && owned_ > 0, address(even), x.x);
#pragma unroll
    for (int i = 0; i < 2; ++i) {
      const ColumnTarget column = i == 0 ? even : odd;
      if (kWholePairs) {
        store_if(column.token >= 0 && owned_ > 0, address(column),
                 float2{part(x, i), part(x, 2 + i)});
      } else {
        store_if(column.token >= 0 && owned_ > 0, address(column), part(x, i));
        store_if(column.token >= 0 && owned_ > 1, address(column) + 1, part(x, 2 + i));
      }
    }
  }

  template <bool kWholePairs = false>
  ISOBIT_DEVICE void store(int4 sums, ColumnTarget even, ColumnTarget odd, bool wide) const {
    store<kWholePairs>(scale_sums(sums, factors(), even, odd, wide), even, odd, wide);
  }

 private:
  ISOBIT_DEVICE float* address(ColumnTarget column) const {
    const unsigned stride = rows_ * sizeof(float);
    return reinterpret_cast<float*>(reinterpret_cast<char*>(out_) +
                                    uint64_t{stride} * static_cast<unsigned>(column.token));
  }

  int rows_;
  int owned_;
  float* out_;
  float scales_[2];
  float biases_[2];
};

// Whether the card runs code for sm_90a. A HIP build lacks these two.
bool has_warp_groups();
void multiply_long_by_warp_groups(const Queue& queue, const call::MultiplyLong& args);

}  // namespace isobit::gpu
