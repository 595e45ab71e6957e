// Attention for prefill. A block takes 64 queries that share a key head through the tiles in turn,
// folding as it goes; each lane holds parts of two of them.

#include "backends/gpu/kernels/attention.cuh"

namespace isobit::gpu {
namespace {

constexpr int kWarps = 4;
constexpr int kThreads = kWarps * kWarp;
constexpr int kBlockQueries = kWarps * 16;
constexpr int kKeyStrips = kTileKeys / 8;
static_assert(kBlockQueries == RowBlock::kMaxRows);

struct Query {
  int begin;  // the keys it sees
  int end;
  float scale;
  Partial span;
  Partial all;
  FoldFactors factors;  // of the current tile
  float* out;           // null for padding
};

// Turns scores into weight codes, and folds the tile's partial into each query's span.
template <bool kMasked>
ISOBIT_DEVICE void weigh(float (&scores)[kKeyStrips][4], const float* value_scales, int first_key,
                         Query (&queries)[2], SplitRows (&codes)[kTileKeys / 32]) {
  const int column = lane_index() % 4 * 2;
  const auto visible = [&](int strip, int i) {
    const int key = first_key + column + strip * 8 + i % 2;
    return !kMasked || (key >= queries[i / 2].begin && key < queries[i / 2].end);
  };
  float top[2] = {-infinity(), -infinity()};
#pragma unroll
  for (int i = 0; i < 4 * kKeyStrips; ++i) {
    if (visible(i / 4, i % 4)) top[i / 2 % 2] = at_least(scores[i / 4][i % 4], top[i / 2 % 2]);
  }
  float exponent[2];
#pragma unroll
  for (int h = 0; h < 2; ++h)
    exponent[h] = tile_exponent(across_lanes<1, 2>(top[h], Larger{}), queries[h].scale);

  float den[4] = {};
  float sum[4] = {};
  float heaviest[2] = {};
#pragma unroll
  for (int strip = 0; strip < kKeyStrips; ++strip) {
    const float2 scales = *reinterpret_cast<const float2*>(value_scales + strip * 8 + column);
#pragma unroll
    for (int i = 0; i < 4; ++i) {
      const float e = power_of_two(fused(scores[strip][i], queries[i / 2].scale, -exponent[i / 2]));
      const float weight = visible(strip, i) ? e * (i % 2 == 0 ? scales.x : scales.y) : 0.0f;
      den[i] += visible(strip, i) ? e : 0.0f;
      sum[i] += weight;
      heaviest[i / 2] = at_least(weight, heaviest[i / 2]);
      scores[strip][i] = weight;
    }
  }

  float inverse_unit[2];
#pragma unroll
  for (int h = 0; h < 2; ++h) {
    TileResult tile =
        tile_result(exponent[h], across_lanes<1, 2>(den[2 * h] + den[2 * h + 1], Plus{}),
                    across_lanes<1, 2>(heaviest[h], Larger{}),
                    across_lanes<1, 2>(sum[2 * h] + sum[2 * h + 1], Plus{}));
    if (kMasked && (queries[h].begin >= first_key + kTileKeys || queries[h].end <= first_key)) {
      tile = {empty_partial(), 0.0f};
    }
    inverse_unit[h] = tile.inverse_unit;
    queries[h].factors = fold(queries[h].span, tile.partial);
  }

  const auto two_codes = [&](int strip, int h) {
    return __byte_perm(bits_of(weight_code_with_rounder(scores[strip][2 * h], inverse_unit[h])),
                       bits_of(weight_code_with_rounder(scores[strip][2 * h + 1], inverse_unit[h])),
                       0x5410);
  };
  const auto fragment = [&](int chunk, int h) {
    const unsigned pairs[4] = {two_codes(4 * chunk, h), two_codes(4 * chunk + 1, h),
                               two_codes(4 * chunk + 2, h), two_codes(4 * chunk + 3, h)};
    return uint4{__byte_perm(pairs[0], pairs[1], 0x7531), __byte_perm(pairs[2], pairs[3], 0x7531),
                 __byte_perm(pairs[0], pairs[1], 0x6420), __byte_perm(pairs[2], pairs[3], 0x6420)};
  };
#pragma unroll
  for (int chunk = 0; chunk < kTileKeys / 32; ++chunk)
    codes[chunk] = {fragment(chunk, 0), fragment(chunk, 1)};
}

// The spans folded so far wait in the output, since registers are full.
template <int kStrips>
ISOBIT_DEVICE void close_span(Query& query, int h, float (&num)[kStrips][4], int head_size,
                              bool first, bool last) {
  const FoldFactors factors = fold(query.all, query.span);
  const float inverse_den = 1.0f / query.all.den;
  query.span = empty_partial();
#pragma unroll
  for (int strip = 0; strip < kStrips; ++strip) {
    const int at = strip * 8 + lane_index() % 4 * 2;
    if (query.out != nullptr && at < head_size) {
      auto& stored = *reinterpret_cast<float2*>(query.out + at);
      const float2 before = first ? float2{} : stored;
      const float a = fold_numerator(before.x, num[strip][2 * h], factors);
      const float b = fold_numerator(before.y, num[strip][2 * h + 1], factors);
      stored = last ? float2{attention_output(a, inverse_den), attention_output(b, inverse_den)}
                    : float2{a, b};
    }
    num[strip][2 * h] = 0;
    num[strip][2 * h + 1] = 0;
  }
}

template <int kSize>
__global__ void __launch_bounds__(kThreads, 2)
    blocks_kernel(const __grid_constant__ AttendArgs args) {
  constexpr int kChunks = kSize / 32;
  extern __shared__ uint4 shared[];
  auto& stage = *reinterpret_cast<KvTile<kSize>*>(shared);
  let_next_kernel_start();
  const Rows& rows = args.rows;
  // Late rows take longest, so they go first.
  const int block_index = rows.header->blocks - 1 - blockIdx.y;
  if (block_index < 0) return;
  const RowBlock block =
      reinterpret_cast<const RowBlock*>(rows.words + rows.header->blocks_at)[block_index];
  const int sharing = args.heads / args.kv.heads;
  const int kv_head = blockIdx.x / sharing;
  const int first_query = blockIdx.x % sharing * kBlockQueries;
  const int last_query = min(first_query + kBlockQueries, block.count * sharing) - 1;
  if (last_query < first_query) return;
  const RowInfo info = rows.info[block.first];
  const int earliest = info.position + first_query / sharing;
  const int latest = info.position + last_query / sharing;
  const int first_tile = first_visible_key(earliest, args.window) / kTileKeys;
  const int last_tile = latest / kTileKeys;
  const int lane = lane_index();
  const auto tile_at = [&](int index) -> const KvTile<kSize>& {
    return kv_tile<kSize>(args.kv, rows.words[info.pages_at + index], kv_head);
  };
  // Keys arrive while the last tile's values are in use, and values while the keys are.
  const auto copy_keys = [&](const KvTile<kSize>& tile) {
    copy_async<sizeof tile.keys, kThreads>(stage.keys, tile.keys, threadIdx.x);
    copy_async<2 * sizeof tile.key_scales, kThreads>(stage.key_scales, tile.key_scales,
                                                     threadIdx.x);
    commit_copies();
  };
  wait_for_inputs();
  copy_keys(tile_at(first_tile));

  Query queries[2];
  const uint4* query_codes[2];
#pragma unroll
  for (int h = 0; h < 2; ++h) {
    const int wanted = first_query + warp_index() * 16 + h * 8 + lane / 4;
    const int query = min(wanted, last_query);
    const int position = info.position + query / sharing;
    const size_t index = static_cast<size_t>(block.first + query / sharing) * args.heads +
                         kv_head * sharing + query % sharing;
    queries[h] = {first_visible_key(position, args.window),
                  position + 1,
                  args.queries.scales[index],
                  empty_partial(),
                  empty_partial(),
                  {},
                  wanted == query ? args.out.floats + index * args.kv.head_size : nullptr};
    query_codes[h] = args.queries.codes + index * kChunks * 4 + lane % 4;
  }
  SplitRows q[kChunks];
#pragma unroll
  for (int i = 0; i < kChunks; ++i) q[i] = {query_codes[0][4 * i], query_codes[1][4 * i]};

  float num[kSize / 8][4] = {};
#pragma unroll 1
  for (int index = first_tile; index <= last_tile; ++index) {
    const KvTile<kSize>& tile = tile_at(index);
    const KvTile<kSize>& next = tile_at(min(index + 1, last_tile));
    await_copies<0>();
    copy_async<sizeof tile.values, kThreads>(stage.values, tile.values, threadIdx.x);
    commit_copies();

    float scores[kKeyStrips][4];
#pragma unroll
    for (int strip = 0; strip < kKeyStrips; ++strip) {
      const float4 dots = dot_codes(q, [&](int i) { return stage.keys[strip][i][lane]; });
      const float2 scales = reinterpret_cast<const float2*>(stage.key_scales)[strip * 4 + lane % 4];
#pragma unroll
      for (int i = 0; i < 4; ++i)
        scores[strip][i] = part(dots, i) * (i % 2 == 0 ? scales.x : scales.y);
    }
    const int first_key = index * kTileKeys;
    SplitRows weights[kTileKeys / 32];
    if (first_key + kTileKeys <= earliest + 1 &&
        first_key >= first_visible_key(latest, args.window)) {
      weigh<false>(scores, stage.value_scales, first_key, queries, weights);
    } else {
      weigh<true>(scores, stage.value_scales, first_key, queries, weights);
    }

    await_copies<0>();
    if (index < last_tile) copy_keys(next);
#pragma unroll
    for (int strip = 0; strip < kSize / 8; ++strip) {
      const float4 dots = dot_codes(weights, [&](int i) { return stage.values[strip][i][lane]; });
#pragma unroll
      for (int i = 0; i < 4; ++i)
        num[strip][i] = fold_numerator(num[strip][i], part(dots, i), queries[i / 2].factors);
    }

    if ((first_key + kTileKeys) % kSpanKeys != 0 && index < last_tile) continue;
    const bool first_span = first_key / kSpanKeys == first_tile * kTileKeys / kSpanKeys;
#pragma unroll
    for (int h = 0; h < 2; ++h)
      close_span(queries[h], h, num, args.kv.head_size, first_span, index == last_tile);
  }
}

}  // namespace

void attend_by_blocks(const Queue& queue, const AttendArgs& args) {
  visit_head_size(args.kv.head_size, [&](auto size) {
    constexpr int kSize = decltype(size)::value;
    launch(queue, blocks_kernel<kSize>, dim3(args.heads, args.rows.blocks), kThreads,
           sizeof(KvTile<kSize>), args);
  });
}

}  // namespace isobit::gpu
