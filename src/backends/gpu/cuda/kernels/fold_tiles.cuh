#pragma once

// From the sums of a row's tiles to its output. Only attention_by_tiles.cu includes this.

#include <algorithm>

#include "backends/gpu/cuda/kernels/row_output.cuh"

namespace isobit::gpu {
namespace {

constexpr int kFoldThreads = 256;
constexpr int kSpanTiles = kSpanKeys / kTileKeys;

struct Sum {
  ISOBIT_DEVICE void add(const Sum& other) {
    const FoldFactors factors = fold(partial, other.partial);
    num = map_four(num, other.num, [&](float a, float b) { return fold_numerator(a, b, factors); });
  }

  Partial partial;
  float4 num;
};

// Elements `at` onwards of one head.
ISOBIT_DEVICE void write_attended(const AttendArgs& args, int size, int row, int head, int at,
                                  const Sum& all) {
  const float inverse = 1.0f / all.partial.den;
  const float4 out =
      map_four(all.num, all.num, [&](float num, float) { return attention_output(num, inverse); });
  store_four(args.out.floats + (static_cast<size_t>(row) * args.heads + head) * size, at, size,
             out);
  if (args.out.quantized.data != nullptr)
    store_quantized(args.out.quantized, row, head * size + at,
                    quantize_four(out, args.out.quantized.wide));
}

// A block takes 4 * `lanes` elements of one head. Each team of that many lanes folds a span, and
// the first folds those.
__global__ void __launch_bounds__(kFoldThreads)
    fold_kernel(const __grid_constant__ AttendArgs args, int lanes) {
  __shared__ Sum spans[kFoldThreads];
  let_next_kernel_start();
  const int row = blockIdx.x;
  if (row >= args.rows.header->count) return;
  const RowInfo info = args.rows.info[row];
  const int size = args.kv.head_size;
  const int team = threadIdx.x / lanes;
  const int at = 4 * (blockIdx.z * lanes + threadIdx.x % lanes);
  const int first_tile = first_visible_key(info.position, args.window) / kTileKeys;
  const int last_tile = info.last_key / kTileKeys;
  const int teams = blockDim.x / lanes;
  wait_for_inputs();
  if (info.first_item < 0) return;

  Sum all = {starting_partial(args.sinks, blockIdx.y), {}};
  for (int first = first_tile / kSpanTiles; first <= last_tile / kSpanTiles; first += teams) {
    const int span_start = (first + team) * kSpanTiles;
    const auto visible = [&](int i) {
      return span_start + i >= first_tile && span_start + i <= last_tile;
    };
    float4 partials[kSpanTiles];
    float4 nums[kSpanTiles];
#pragma unroll
    for (int i = 0; i < kSpanTiles; ++i) {
      if (!visible(i)) continue;
      const size_t index =
          static_cast<size_t>(info.first_item + span_start + i) * args.heads + blockIdx.y;
      const auto* sums =
          reinterpret_cast<const float4*>(args.tile_sums + index * tile_sum_floats(size));
      partials[i] = sums[0];
      nums[i] = sums[at < size ? 1 + at / 4 : 0];
    }
    Sum span = {empty_partial(), {}};
#pragma unroll
    for (int i = 0; i < kSpanTiles; ++i) {
      if (visible(i)) span.add({{partials[i].x, partials[i].y, partials[i].z}, nums[i]});
    }
    spans[threadIdx.x] = span;
    __syncthreads();
    for (int i = 0; team == 0 && i < teams && first + i <= last_tile / kSpanTiles; ++i) {
      all.add(spans[i * lanes + threadIdx.x]);
    }
    __syncthreads();
  }
  if (team == 0 && at < size) write_attended(args, size, row, blockIdx.y, at, all);
}

void fold_tiles(const Queue& queue, const AttendArgs& args) {
  const int spans = divide_up(args.rows.items, kSpanTiles * args.rows.count);
  // Deep rows get smaller teams. The quantizer needs eight lanes.
  const int lanes = spans > 2 * kFoldThreads / kWarp ? 8 : kWarp;
  const dim3 grid(args.rows.count, args.heads, divide_up(args.kv.head_size, 4 * lanes));
  launch(queue, fold_kernel, grid, std::min(kFoldThreads, round_up(spans * lanes, kWarp)), {}, args,
         lanes);
}

}  // namespace
}  // namespace isobit::gpu
