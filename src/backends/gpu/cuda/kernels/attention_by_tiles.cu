// Attention for decoding. A block prepares its own queries, and any new key and value. It takes a
// shallow row whole. Of deep rows every tile is summed in parallel, and a second kernel folds them.

#include <algorithm>

#include "backends/gpu/cuda/kernels/fold_tiles.cuh"
#include "backends/gpu/cuda/kernels/tile_in_block.cuh"

namespace isobit::gpu {
namespace {

// A block is fastest with a warp for each share of a tile. But its time is mostly latency, so many
// rows are better served by more blocks of fewer warps.
constexpr int kFewWarps = 2;
constexpr int kResidentWarps = 16;
// Heads of this size, with 16-bit codes, have kernels of their own.
constexpr int kUsualSize = 128;
constexpr int kMostGridDepth = 65535;

template <int kSize>
struct SharedTile {
  TileWeights weights;
  HeadCodes<kSize> heads[kTileQueries + 2];  // the queries, then any new key and value
  HeadFloats<kSize> floats[kTileQueries];    // for rotating, and then a whole row's numerators
  Partial tiles[kTileQueries];
  Partial spans[kTileQueries];
};

// A block's work for some of the queries that share a key head. Its grid is [key head][part of its
// queries][the first of the rows or tiles that it takes].
template <int kSize, int kWarps, bool kUsual>
class TileWork {
 public:
  using Pieces = HeadPieces<kSize>;
  using Codes = TileCodes<kSize>;

  ISOBIT_DEVICE TileWork(const call::AttendByTiles& args, int sharing, int most_queries,
                         SharedTile<kSize>& shared)
      : args_(args),
        shared_(shared),
        // The shuffle shows the compiler that a warp's lanes take the same branches.
        warp_(__shfl_sync(kAllLanes, warp_index(), 0)),
        first_head_(blockIdx.x * sharing + blockIdx.y * most_queries),
        queries_(min(most_queries, sharing - static_cast<int>(blockIdx.y) * most_queries)) {}

  ISOBIT_DEVICE void run() {
    const RowSetHeader& header = *args_.rows.header;
    const int units = args_.whole_rows ? header.count : header.items;
    int prepared_row = -1;
    // An idle block leaves at once, to make room for later kernels.
    if (blockIdx.z >= units && blockIdx.z > 0) return;
    for (int unit = blockIdx.z, later = 0; unit < units;) {
      const RowTile at = tile_of(unit, later);
      const int item = unit;
      later = args_.whole_rows && !at.is_last() ? later + 1 : 0;
      if (later == 0) unit += gridDim.z;
      if (!at.is_seen()) continue;
      const KvTile tile = codes_of(at);
      // If this kernel stores the new keys, no other of the step writes to the cache.
      if (!stores() && prepared_row < 0) {
        if (kReadsAhead) prefetch_whole(tile);
        wait_for_inputs();
      }
      Codes codes;
      codes.share = warp_;
      codes.read_keys(tile, 0, at.end);
      KvScales scales[4];
#pragma unroll
      for (int i = 0; i < 4; ++i) {
        const int key = lane_index() + i * kWarp;
        const bool needed = key < at.end && warp_ < queries_;
        scales[i] = needed ? KvScales{tile.key_scales[key], tile.value_scales[key]} : KvScales{};
      }
      if (kReadsAhead) {
        prefetch_values<kSize, kWarps * kWarp>(tile.values, at.end);
        if (later > 0) prefetch_whole(codes_of(tile_of(unit, later)));
      } else {
        prefetch_second_keys(tile.keys, at.end);
      }
      const bool has_new = stores() && at.is_last();
      if (at.row != prepared_row || (has_new && !args_.whole_rows)) {
        if (prepared_row >= 0) __syncthreads();
        prepare_heads(at.row, has_new || (stores() && args_.whole_rows));
        prepared_row = at.row;
      }
      const int new_key = has_new ? at.end - 1 : -1;

      multiply_keys(tile, at.end, new_key, codes);
      codes.share = warp_;
      codes.read_values(tile, 0, at.end);
      __syncthreads();
      float* sums =
          args_.tile_sums + (static_cast<size_t>(item) * args_.heads + first_head_) * kSumFloats;
      weigh_keys(at, new_key, scales, sums);
      if (has_new && blockIdx.y == 0) store_new({tile, static_cast<unsigned>(new_key)});
      __syncthreads();
      multiply_values(tile, at, new_key, codes, sums);
      if (args_.whole_rows && at.is_last()) finish_row(at.row);
    }
    wait_for_inputs();
  }

 private:
  static constexpr int kSumFloats = tile_sum_floats(kSize);
  static constexpr bool kReadsAhead = kWarps == kTileShares;

  ISOBIT_DEVICE int size() const { return kUsual ? kSize : args_.kv.head_size; }
  ISOBIT_DEVICE KvNarrow narrow() const { return kUsual ? KvNarrow{} : args_.kv.narrow; }
  ISOBIT_DEVICE KvTile codes_of(const RowTile& at) const {
    KvView kv = args_.kv;
    kv.narrow = narrow();
    return kv_tile<kSize>(kv, at.page, blockIdx.x);
  }
  ISOBIT_DEVICE bool stores() const { return args_.keys.values != nullptr; }
  ISOBIT_DEVICE const HeadCodes<kSize>& new_head(int which) const {
    return shared_.heads[queries_ + which];
  }
  ISOBIT_DEVICE KvScales new_scales() const {
    return stored_scales(new_head(0).scale, new_head(1).scale);
  }

  ISOBIT_DEVICE void prefetch_whole(const KvTile& tile) const {
    prefetch(tile.key_scales, kv_tile_bytes(kSize, narrow()), threadIdx.x, kWarps * kWarp);
  }

  // These keep the memory busy while heads are prepared. Fetching the values too is slower.
  ISOBIT_DEVICE void prefetch_second_keys(const Patches& keys, int end) const {
    constexpr int kStrips = 2 * kWarps;
    const int patches = min(divide_up(end, 8) - kStrips, kStrips) * Pieces::kChunks;
    prefetch(keys.from(kStrips * Pieces::kChunks).start, patches * patch_bytes(keys.narrow),
             threadIdx.x, kWarps * kWarp);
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
    const int source = args_.rows.info[row].source;
#pragma unroll 1
    for (int which = warp_; which < queries_ + (with_new ? 2 : 0); which += kWarps) {
      const bool is_query = which < queries_;
      const bool is_value = which > queries_;
      const HeadJob& job = is_query ? args_.unprepared : args_.keys;
      const size_t index =
          static_cast<size_t>(row) * job.heads + (is_query ? first_head_ + which : blockIdx.x);
      const bool is_narrow = is_value ? narrow().values : !is_query && narrow().keys;
      const float* elements = (is_value ? job.values : job.x) + index * size();
      HeadInLanes<kSize, kWarp> head(size());
      head.read_gain(job);
      wait_for_inputs();
      head.read(elements);
      if (!is_value) head.normalize_and_rotate(job, index, source, true, shared_.floats[warp_]);
      HeadCodes<kSize>& out = shared_.heads[which];
      const float scale = head.quantize(!is_value && !is_narrow, is_narrow, out);
      if (lane_index() == 0) out.scale = is_query ? query_scale(scale, job.softmax_scale) : scale;
    }
    __syncthreads();
  }

  // This and multiply_values start with the first piece of the warp's first share in `codes`.
  ISOBIT_DEVICE void multiply_keys(const KvTile& tile, int end, int new_key, Codes& codes) {
    const HeadCodes<kSize>& query = shared_.heads[min(lane_index() / 4, queries_ - 1)];
#pragma unroll 1
    for (int first = 0; first < kTileShares; first += kWarps) {
      codes.share = first + warp_;
      if (codes.key_strip(0) * 8 >= end) return;
      uint4 sums{};
#pragma unroll 1
      for (int piece = 0; piece < Pieces::kCount; ++piece) {
        if (first > 0 || piece > 0) codes.read_keys(tile, piece, end);
        codes.insert_key(new_key, piece, new_head(0));
        uint4 q[Pieces::kChunks];
#pragma unroll
        for (int i = 0; i < Pieces::kChunks; ++i) q[i] = query.as_row(piece * Pieces::kChunks + i);
        const uint2 left = dot_few_rows(q, queries_, [&](int i) { return codes.keys[0][i]; });
        const uint2 right = dot_few_rows(q, queries_, [&](int i) { return codes.keys[1][i]; });
        sums = {sums.x + left.x, sums.y + left.y, sums.z + right.x, sums.w + right.y};
      }
      const float4 dots = to_floats(sums);
      auto* pairs =
          reinterpret_cast<float2*>(shared_.weights.dots[lane_index() / 4]) + lane_index() % 4;
      pairs[codes.key_strip(0) * 4] = {dots.x, dots.y};
      pairs[codes.key_strip(1) * 4] = {dots.z, dots.w};
    }
  }

  ISOBIT_DEVICE void weigh_keys(const RowTile& at, int new_key, KvScales (&scales)[4],
                                float* sums) {
    if (warp_ >= queries_) return;
    const KvScales of_new = new_scales();
#pragma unroll
    for (int i = 0; i < 4; ++i)
      scales[i] = lane_index() + i * kWarp == new_key ? of_new : scales[i];
#pragma unroll 1
    for (int first = 0; first < kTileQueries && first + warp_ < queries_; first += kWarps) {
      const int query = first + warp_;
      const Partial partial = shared_.weights.weigh(query, shared_.heads[query].scale, scales,
                                                    at.begin, at.end, new_key);
      if (lane_index() != 0) continue;
      shared_.tiles[query] = partial;
      if (!args_.whole_rows) *reinterpret_cast<Partial*>(sums + query * kSumFloats) = partial;
    }
  }

  ISOBIT_DEVICE void multiply_values(const KvTile& tile, const RowTile& at, int new_key,
                                     Codes& codes, float* sums) {
    const int query = lane_index() / 4;
    uint4 weights[kTileKeys / 32];
#pragma unroll
    for (int i = 0; i < kTileKeys / 32; ++i) {
      const uint8_t* own = wide_patches(shared_.weights.codes[i]).own_bytes();
      weights[i] = row_fragment(own, own + kPatchBytes);
    }
    const unsigned new_code = new_key >= 0 ? shared_.weights.new_codes[query] : 0;
    if (at.is_first()) span_ = empty_partial();
    const FoldFactors factors = fold(span_, shared_.tiles[query]);
    if (warp_ == 0 && lane_index() % 4 == 0) shared_.spans[query] = span_;
#pragma unroll 1
    for (int step = 0; step < kTileShares / kWarps * Pieces::kCount; ++step) {
      const int piece = step % Pieces::kCount;
      codes.share = step / Pieces::kCount * kWarps + warp_;
      if (step > 0) codes.read_values(tile, piece, at.end);
      int elements[Codes::kStrips];
      float4 dots[Codes::kStrips];
#pragma unroll
      for (int n = 0; n < Codes::kStrips; ++n) {
        elements[n] = piece * Pieces::kLength + codes.value_strip(n) * 8 + lane_index() % 4 * 2;
        const uint2 old =
            dot_few_rows(weights, queries_, [&](int i) { return codes.values[n][i]; });
        const auto added = [&](int i) {
          return new_code * new_head(1).code(min(elements[n], kSize - 2) + i);
        };
        dots[n] = to_floats({old.x + added(0), old.y + added(1)});
      }
#pragma unroll
      for (int n = 0; n < Codes::kStrips; ++n) {
        if (query >= queries_ || elements[n] >= kSize) continue;
        if (args_.whole_rows) {
          auto& num = *reinterpret_cast<float2*>(shared_.floats[query].elements + elements[n]);
          const float2 before = at.is_first() ? float2{} : num;
          num = {fold_numerator(before.x, dots[n].x, factors),
                 fold_numerator(before.y, dots[n].y, factors)};
        } else {
          *reinterpret_cast<float2*>(sums + query * kSumFloats + 4 + elements[n]) = {dots[n].x,
                                                                                     dots[n].y};
        }
      }
    }
  }

  ISOBIT_DEVICE void finish_row(int row) {
    __syncthreads();
#pragma unroll 1
    for (int first = 0; first < kTileQueries && first + warp_ < queries_; first += kWarps) {
      const int query = first + warp_;
#pragma unroll 1
      for (int start = 0; start < kSize; start += 4 * kWarp) {
        const int at = start + 4 * lane_index();
        if (at >= size()) break;
        Sum all = {starting_partial(args_.sinks, first_head_ + query), {}};
        all.add({shared_.spans[query], load_four(shared_.floats[query].elements, at, kSize)});
        write_attended(args_, size(), row, first_head_ + query, at, all);
      }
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
  int warp_;
  int first_head_;
  int queries_;
  Partial span_ = empty_partial();  // of query lane / 4
};

template <int kSize, int kWarps, bool kUsual>
__global__ void __launch_bounds__(kWarps* kWarp, kResidentWarps / kWarps)
    tiles_kernel(const __grid_constant__ call::AttendByTiles args, int sharing, int most_queries) {
  __shared__ SharedTile<kSize> shared;
  let_next_kernel_start();
  TileWork<kSize, kWarps, kUsual>(args, sharing, most_queries, shared).run();
}

void sum_tiles(const Queue& queue, const call::AttendByTiles& call) {
  const int sharing = call.heads / call.kv.heads;
  const int units = call.whole_rows ? call.rows.count : call.rows.items;
  // With blocks to spare, two warps are left for the new key and value.
  const bool spare =
      call.keys.values != nullptr && units * call.kv.heads <= queue.multiprocessors / 2;
  const int most_queries = divide_up(sharing, divide_up(sharing, kTileQueries - (spare ? 2 : 0)));
  const int parts = divide_up(sharing, most_queries);
  const auto start = [&](auto kernel, int warps, int blocks) {
    launch(queue, kernel, dim3(call.kv.heads, parts, std::clamp(blocks, 1, units)), warps * kWarp,
           {}, call, sharing, most_queries);
  };
  const int at_once =
      kResidentWarps / kTileShares * queue.multiprocessors / (call.kv.heads * parts);
  if (call.kv.head_size != kUsualSize || call.kv.narrow.keys || call.kv.narrow.values) {
    visit_head_size(call.kv.head_size, [&](auto size) {
      start(tiles_kernel<decltype(size)::value, kTileShares, false>, kTileShares, at_once);
    });
  } else if (call.whole_rows && units > 2 * at_once) {
    start(tiles_kernel<kUsualSize, kFewWarps, true>, kFewWarps, kMostGridDepth);
  } else {
    start(tiles_kernel<kUsualSize, kTileShares, true>, kTileShares, at_once);
  }
}

}  // namespace

void enqueue(const Queue& queue, const call::AttendByTiles& call) {
  sum_tiles(queue, call);
  if (!call.whole_rows) fold_tiles(queue, call);
}

}  // namespace isobit::gpu
