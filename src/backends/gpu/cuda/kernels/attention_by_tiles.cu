// Attention for decoding. A block prepares its own queries, and any new key and value. It takes a
// shallow row whole. Of deep rows every tile is summed in parallel, and a second kernel folds them.

#include <algorithm>

#include "backends/gpu/cuda/kernels/tile_in_block.cuh"

namespace isobit::gpu {
namespace {

constexpr int kWarps = kTileWarps;
constexpr int kTileBlocks = 2;  // on a multiprocessor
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
ISOBIT_DEVICE void write_attended(const AttendArgs& args, int row, int head, int at,
                                  const Sum& all) {
  const int size = args.kv.head_size;
  const float inverse = 1.0f / all.partial.den;
  const float4 out =
      map_four(all.num, all.num, [&](float num, float) { return attention_output(num, inverse); });
  store_four(args.out.floats + (static_cast<size_t>(row) * args.heads + head) * size, at, size,
             out);
  if (args.out.quantized.data != nullptr)
    store_quantized(args.out.quantized, row, head * size + at,
                    quantize_four(out, args.out.quantized.wide));
}

template <int kSize>
struct SharedTile {
  TileWeights weights;
  HeadCodes<kSize> heads[kWarps + 2];  // the queries, then any new key and value
  HeadFloats<kSize> floats[kWarps];    // for rotating, and then a whole row's numerators
  FoldFactors factors[kWarps];
};

// A block's work for some of the queries that share a key head. Its grid is [key head][part of its
// queries][the first of the rows or tiles that it takes].
template <int kSize>
class TileWork {
 public:
  using Pieces = HeadPieces<kSize>;
  using Codes = TileCodes<kSize>;

  ISOBIT_DEVICE TileWork(const call::AttendByTiles& args, int sharing, int most_queries,
                         SharedTile<kSize>& shared)
      : args_(args),
        shared_(shared),
        first_head_(blockIdx.x * sharing + blockIdx.y * most_queries),
        queries_(min(most_queries, sharing - static_cast<int>(blockIdx.y) * most_queries)) {}

  ISOBIT_DEVICE void run() {
    const RowSetHeader& header = *args_.rows.header;
    const int units = args_.whole_rows ? header.count : header.items;
    int prepared_row = -1;
    Partial span;
    // An idle block leaves at once, to make room for later kernels.
    if (blockIdx.z >= units && blockIdx.z > 0) return;
    for (int unit = blockIdx.z, later = 0; unit < units;) {
      const RowTile at = tile_of(unit, later);
      const int item = unit;
      later = args_.whole_rows && !at.is_last() ? later + 1 : 0;
      if (later == 0) unit += gridDim.z;
      if (!at.is_seen()) continue;
      const KvTile tile = kv_tile<kSize>(args_.kv, at.page, blockIdx.x);
      // If this kernel stores the new keys, no other of the step writes to the cache.
      if (!stores() && prepared_row < 0) {
        if (warp_index() == 0) prefetch_tile<kSize>(tile, at.end);
        wait_for_inputs();
      }
      // A head's first piece is read at once, since this kernel's time is mostly latency.
      Codes codes;
      codes.read_keys(tile, 0, at.end);
      KvScales scales[4];
#pragma unroll
      for (int i = 0; i < 4; ++i) {
        const int key = lane_index() + i * kWarp;
        const bool needed = key < at.end && warp_index() < queries_;
        scales[i] = needed ? KvScales{tile.key_scales[key], tile.value_scales[key]} : KvScales{};
      }
      codes.read_values(tile, 0, at.end);
      if (warp_index() == kWarps - 1 && later > 0) {
        const RowTile next = tile_of(unit, later);
        if (next.is_seen())
          prefetch_tile<kSize>(kv_tile<kSize>(args_.kv, next.page, blockIdx.x), next.end);
      }
      const bool has_new = stores() && at.is_last();
      if (at.row != prepared_row || (has_new && !args_.whole_rows)) {
        if (prepared_row >= 0) __syncthreads();
        prepare_heads(at.row, has_new || (stores() && args_.whole_rows));
        prepared_row = at.row;
      }
      const int new_key = has_new ? at.end - 1 : -1;

      multiply_keys(tile, at.end, new_key, codes);
      __syncthreads();
      float* sums =
          args_.tile_sums + (static_cast<size_t>(item) * args_.heads + first_head_) * kSumFloats;
      if (warp_index() < queries_) {
#pragma unroll
        for (int i = 0; i < 4; ++i) {
          if (lane_index() + i * kWarp == new_key) scales[i] = new_scales();
        }
        const Partial partial =
            shared_.weights.weigh(shared_.heads[warp_index()].scale, scales, at.begin, at.end);
        if (args_.whole_rows) {
          if (at.is_first()) span = empty_partial();
          shared_.factors[warp_index()] = fold(span, partial);
        } else if (lane_index() == 0) {
          *reinterpret_cast<Partial*>(sums + warp_index() * kSumFloats) = partial;
        }
      }
      __syncthreads();
      multiply_values(tile, at, new_key, codes, sums);
      if (args_.whole_rows && at.is_last()) finish_row(at.row, span);
      if (has_new && blockIdx.y == 0) store_new({tile, new_key});
    }
    wait_for_inputs();
  }

 private:
  static constexpr int kSumFloats = tile_sum_floats(kSize);

  ISOBIT_DEVICE bool stores() const { return args_.keys.values != nullptr; }
  ISOBIT_DEVICE const HeadCodes<kSize>& new_head(int which) const {
    return shared_.heads[queries_ + which];
  }
  ISOBIT_DEVICE KvScales new_scales() const {
    return stored_scales(new_head(0).scale, new_head(1).scale);
  }

  // A unit is a row, whose tiles are counted from the first that it sees, or else an item.
  ISOBIT_DEVICE RowTile tile_of(int unit, int later) const {
    const Rows& rows = args_.rows;
    TileItem item;
    if (args_.whole_rows) {
      item = {unit, later};
      if (args_.window > 0)
        item.tile += first_visible_key(rows.info[unit].position, args_.window) / kTileKeys;
    } else {
      item = reinterpret_cast<const TileItem*>(rows.words + rows.header->items_at)[unit];
    }
    return {args_, item.row, item.tile};
  }

  // A warp takes one head at a time.
  ISOBIT_DEVICE void prepare_heads(int row, bool with_new) {
    const int size = args_.kv.head_size;
    const int source = args_.rows.info[row].source;
#pragma unroll 1
    for (int which = warp_index(); which < queries_ + (with_new ? 2 : 0); which += kWarps) {
      const bool is_query = which < queries_;
      const bool is_value = which > queries_;
      const HeadJob& job = is_query ? args_.unprepared : args_.keys;
      const size_t index =
          static_cast<size_t>(row) * job.heads + (is_query ? first_head_ + which : blockIdx.x);
      const bool narrow = is_value ? args_.kv.narrow.values : !is_query && args_.kv.narrow.keys;
      const float* elements = (is_value ? job.values : job.x) + index * size;
      HeadInLanes<kSize, kWarp> head(size);
      head.read_gain(job);
      wait_for_inputs();
      head.read(elements);
      if (!is_value)
        head.normalize_and_rotate(job, index, source, true, shared_.floats[warp_index()]);
      HeadCodes<kSize>& out = shared_.heads[which];
      const float scale = head.quantize(!is_value && !narrow, narrow, out);
      out.scale = is_query ? query_scale(scale, job.softmax_scale) : scale;
    }
    __syncthreads();
  }

  ISOBIT_DEVICE void multiply_keys(const KvTile& tile, int end, int new_key, Codes& codes) {
    if (Codes::key_strip(0) * 8 >= end) return;
    const HeadCodes<kSize>& query = shared_.heads[min(lane_index() / 4, queries_ - 1)];
    uint4 sums[2] = {};
#pragma unroll 1
    for (int piece = 0; piece < Pieces::kCount; ++piece) {
      if (piece > 0) codes.read_keys(tile, piece, end);
      codes.insert_key(new_key, piece, new_head(0));
      SplitRows q[Pieces::kChunks];
#pragma unroll
      for (int i = 0; i < Pieces::kChunks; ++i)
        q[i] = {query.fragment(piece * Pieces::kChunks + i), {}};
#pragma unroll
      for (int n = 0; n < 2; ++n)
        sums[n] = dot_codes(
            q, queries_, [&](int i) { return codes.keys[n][i]; }, sums[n]);
    }
#pragma unroll
    for (int n = 0; n < 2; ++n) {
      const float4 dots = to_floats(sums[n]);
      auto* pairs = reinterpret_cast<float2*>(shared_.weights.dots[lane_index() / 4]);
      pairs[Codes::key_strip(n) * 4 + lane_index() % 4] = {dots.x, dots.y};
    }
  }

  ISOBIT_DEVICE void multiply_values(const KvTile& tile, const RowTile& at, int new_key,
                                     Codes& codes, float* sums) {
    const int query = lane_index() / 4;
    SplitRows weights[kTileKeys / 32];
#pragma unroll
    for (int i = 0; i < kTileKeys / 32; ++i) {
      const auto read = [](const uint2* from) { return *from; };
      weights[i] = {wide_patches(shared_.weights.codes).fragment(i, query, read), {}};
    }
    const FoldFactors factors = shared_.factors[query];
#pragma unroll 1
    for (int piece = 0; piece < Pieces::kCount; ++piece) {
      if (piece > 0) codes.read_values(tile, piece, at.end);
      if (new_key >= 0) codes.insert_value(new_key, piece, new_head(1));
#pragma unroll
      for (int n = 0; n < Codes::kStrips; ++n) {
        const float4 dots =
            to_floats(dot_codes(weights, queries_, [&](int i) { return codes.values[n][i]; }));
        if (query >= queries_ || Codes::value_strip(n) >= Codes::kPieceStrips) continue;
        const int element =
            piece * Pieces::kLength + Codes::value_strip(n) * 8 + lane_index() % 4 * 2;
        if (args_.whole_rows) {
          auto& num = *reinterpret_cast<float2*>(shared_.floats[query].elements + element);
          const float2 before = at.is_first() ? float2{} : num;
          num = {fold_numerator(before.x, dots.x, factors),
                 fold_numerator(before.y, dots.y, factors)};
        } else {
          *reinterpret_cast<float2*>(sums + query * kSumFloats + 4 + element) = {dots.x, dots.y};
        }
      }
    }
  }

  ISOBIT_DEVICE void finish_row(int row, const Partial& span) {
    __syncthreads();
    if (warp_index() >= queries_) return;
    const int head = first_head_ + warp_index();
#pragma unroll 1
    for (int at = 4 * lane_index(); at < args_.kv.head_size; at += 4 * kWarp) {
      Sum all = {starting_partial(args_.sinks, head), {}};
      all.add({span, load_four(shared_.floats[warp_index()].elements, at, kSize)});
      write_attended(args_, row, head, at, all);
    }
  }

  // By the last warps, which have the least else to do.
  ISOBIT_DEVICE void store_new(const KvPlace<kSize>& place) const {
    const int thread = kWarps * kWarp - 1 - threadIdx.x;
#pragma unroll 1
    for (int element = thread; element < kSize; element += kWarps * kWarp) {
      place.put_key(element, new_head(0).low[element], new_head(0).high[element]);
      place.put_value(element, new_head(1));
    }
    if (thread == 0) place.put_scales(new_scales());
  }

  const call::AttendByTiles& args_;
  SharedTile<kSize>& shared_;
  int first_head_;
  int queries_;
};

template <int kSize>
__global__ void __launch_bounds__(kWarps* kWarp, kTileBlocks)
    tiles_kernel(const __grid_constant__ call::AttendByTiles args, int sharing, int most_queries) {
  __shared__ SharedTile<kSize> shared;
  let_next_kernel_start();
  TileWork<kSize>(args, sharing, most_queries, shared).run();
}

// A block takes 128 elements of one head. Its warps fold a span each, and the first folds those.
__global__ void __launch_bounds__(kWarps* kWarp)
    fold_kernel(const __grid_constant__ AttendArgs args) {
  __shared__ Sum spans[kWarps][kWarp];
  let_next_kernel_start();
  const int row = blockIdx.x;
  if (row >= args.rows.header->count) return;
  const RowInfo info = args.rows.info[row];
  const int size = args.kv.head_size;
  const int at = 4 * (blockIdx.z * kWarp + lane_index());
  const int first_tile = first_visible_key(info.position, args.window) / kTileKeys;
  const int last_tile = info.last_key / kTileKeys;
  const int warps = blockDim.x / kWarp;
  wait_for_inputs();
  if (info.first_item < 0) return;

  Sum all = {starting_partial(args.sinks, blockIdx.y), {}};
  for (int first = first_tile / kSpanTiles; first <= last_tile / kSpanTiles; first += warps) {
    const int span_start = (first + warp_index()) * kSpanTiles;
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
    spans[warp_index()][lane_index()] = span;
    __syncthreads();
    for (int i = 0; warp_index() == 0 && i < warps && first + i <= last_tile / kSpanTiles; ++i) {
      all.add(spans[i][lane_index()]);
    }
    __syncthreads();
  }
  if (warp_index() == 0 && at < size) write_attended(args, row, blockIdx.y, at, all);
}

}  // namespace

void enqueue(const Queue& queue, const call::AttendByTiles& call) {
  const AttendArgs& args = call;
  const int sharing = args.heads / args.kv.heads;
  const int units = call.whole_rows ? args.rows.count : args.rows.items;
  // With blocks to spare, two warps are left for the new key and value.
  const bool spare =
      call.keys.values != nullptr && units * args.kv.heads <= queue.multiprocessors / 2;
  const int most_queries = divide_up(sharing, divide_up(sharing, spare ? kWarps - 2 : kWarps));
  const int parts = divide_up(sharing, most_queries);
  const int at_once = kTileBlocks * queue.multiprocessors / (args.kv.heads * parts);
  visit_head_size(args.kv.head_size, [&](auto size) {
    launch(queue, tiles_kernel<decltype(size)::value>,
           dim3(args.kv.heads, parts, std::clamp(at_once, 1, units)), kWarps * kWarp, {}, call,
           sharing, most_queries);
  });
  if (call.whole_rows) return;
  const int warps = std::min(kWarps, divide_up(args.rows.items, kSpanTiles * args.rows.count));
  const dim3 grid(args.rows.count, args.heads, divide_up(args.kv.head_size, 4 * kWarp));
  launch(queue, fold_kernel, grid, warps * kWarp, {}, args);
}

}  // namespace isobit::gpu
