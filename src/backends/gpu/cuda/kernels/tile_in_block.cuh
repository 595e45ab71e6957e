#pragma once

// The parts of a block's work on one tile of keys and values, for a few queries of one row.

#include "backends/gpu/cuda/kernels/prepare_head.cuh"

namespace isobit::gpu {

inline constexpr int kTileQueries = 8;
// A tile is cut into this many shares, and a warp's registers hold one.
inline constexpr int kTileShares = 8;

// One tile of one row.
struct RowTile {
  ISOBIT_DEVICE RowTile(const AttendArgs& args, int own_row, int tile) : row(own_row), index(tile) {
    const RowInfo& info = args.rows.info[row];
    begin = first_visible_key(info.position, args.window) - index * kTileKeys;
    end = info.last_key + 1 - index * kTileKeys;
    page = page_table(args.rows, row, args.kv)[index];
  }

  ISOBIT_DEVICE bool is_seen() const { return begin < kTileKeys; }
  ISOBIT_DEVICE bool is_first() const { return begin >= 0; }
  ISOBIT_DEVICE bool is_last() const { return end <= kTileKeys; }

  int row;
  int index;
  int begin;  // the keys that the row sees, counted from the tile's start
  int end;
  int page;
};

// The block fetches into L2 the lines of values that hold the tile's first `end` keys.
template <int kSize, int kThreads>
ISOBIT_DEVICE void prefetch_values(const Patches& values, int end) {
  // A line has 16 keys, and every 32nd line has the same ones.
  constexpr int kLine = kPatchBytes / 2;
  const int patch = threadIdx.x / (values.narrow ? 2 : 4);
  if (patch % 4 * 32 + lane_index() % 2 * 16 >= end) return;
  const int bytes = kSize * kTileKeys / kPatchBytes * patch_bytes(values.narrow);
#pragma unroll 1
  for (int at = threadIdx.x * kLine; at < bytes; at += kThreads * kLine)
    prefetch_line(values.start + at);
}

// A share is two strips of the keys, or every kTileShares-th strip of the values, of one piece.
template <int kSize>
struct TileCodes {
  using Pieces = HeadPieces<kSize>;
  static constexpr int kChunks = Pieces::kChunks;
  static constexpr int kPieceStrips = Pieces::kLength / 8;
  static constexpr int kStrips = divide_up(kPieceStrips, kTileShares);

  ISOBIT_DEVICE int key_strip(int n) const { return 2 * share + n; }
  ISOBIT_DEVICE int value_strip(int n) const { return share + n * kTileShares; }

  ISOBIT_DEVICE void read_keys(const KvTile& tile, int piece, int end) {
    tile.keys.from(piece * Pieces::kPatches + key_strip(0) * kChunks)
        .with_loader([&](const auto& load) {
#pragma unroll
          for (int i = 0; i < 2 * kChunks; ++i)
            keys[i / kChunks][i % kChunks] = key_strip(i / kChunks) * 8 < end ? load(i) : uint4{};
        });
  }

  ISOBIT_DEVICE void read_values(const KvTile& tile, int piece, int end) {
    const int first_key = lane_index() % 4 / 2 * 16;
    tile.values.from(piece * Pieces::kPatches + value_strip(0) * 4)
        .with_loader([&](const auto& load) {
#pragma unroll
          for (int i = 0; i < 4 * kStrips; ++i) {
            const bool needed = first_key + i % 4 * 32 < end && value_strip(i / 4) < kPieceStrips;
            values[i / 4][i % 4] = needed ? load(i / 4 * kTileShares * 4 + i % 4) : uint4{};
          }
        });
  }

  // Puts in a key that the cache did not hold yet.
  ISOBIT_DEVICE void insert_key(int key, int piece, const HeadCodes<kSize>& codes) {
#pragma unroll
    for (int n = 0; n < 2; ++n) {
      if (key != key_strip(n) * 8 + lane_index() / 4) continue;
#pragma unroll
      for (int i = 0; i < kChunks; ++i) keys[n][i] = codes.fragment(piece * kChunks + i);
    }
  }

  int share;
  uint4 keys[2][kChunks];
  uint4 values[kStrips][kTileKeys / 32];
};

struct TileWeights {
  // One warp turns one query's dot products into weight codes. Lane l has the scales of keys
  // l + 32 i. The code of any new key is kept apart, since the cache did not hold its value yet.
  ISOBIT_DEVICE Partial weigh(int query, float scale, const KvScales (&scales)[4], int begin,
                              int end, int new_key) {
    const int lane = lane_index();
    float* own_dots = dots[query];
    float* own_weights = weights[query];
    const auto visible = [&](int i) { return lane + i * kWarp >= begin && lane + i * kWarp < end; };
    float terms[4];
    float top = -infinity();
#pragma unroll
    for (int i = 0; i < 4; ++i) {
      terms[i] = own_dots[lane + i * kWarp] * scales[i].key;
      if (visible(i)) top = at_least(terms[i], top);
    }
    const float exponent = tile_exponent(highest_in_warp(top), scale);

    uint32_t heaviest = 0;
#pragma unroll
    for (int i = 0; i < 4; ++i) {
      const float e = power_of_two(fused(terms[i], scale, -exponent));
      terms[i] = visible(i) ? e * scales[i].value : 0.0f;
      own_dots[lane + i * kWarp] = visible(i) ? e : 0.0f;
      own_weights[lane + i * kWarp] = terms[i];
      // A weight is not negative, and one that is NaN shows in the sum.
      heaviest = max(heaviest, bits_of(terms[i]));
    }
    __syncwarp();
    heaviest = largest_in_warp(heaviest);
    // Eight lanes sum the exponentials, and eight the weights.
    const float* summed = (lane / kKeyLanes % 2 == 0 ? own_dots : own_weights) + lane % kKeyLanes;
    float sum = 0;
#pragma unroll
    for (int key = 0; key < kTileKeys; key += kKeyLanes) sum += summed[key];
    sum = across_lanes<1, 4>(sum, Plus{});
    const TileResult tile =
        tile_result(exponent, __shfl_sync(kAllLanes, sum, 0), float_from_bits(heaviest),
                    __shfl_sync(kAllLanes, sum, kKeyLanes));
#pragma unroll
    for (int i = 0; i < 4; ++i) {
      const uint16_t code = bits_of(weight_code_with_rounder(terms[i], tile.inverse_unit));
      const bool is_new = lane + i * kWarp == new_key;
      wide_patches(codes[i]).put(query, slot_of_key(lane), is_new ? 0 : code);
      if (is_new) new_codes[query] = code;
    }
    return tile.partial;
  }

  // Of floats that are not NaN, by way of integers in the same order.
  static ISOBIT_DEVICE float highest_in_warp(float x) {
    constexpr uint32_t kSign = 0x80000000;
    const uint32_t rank = largest_in_warp(bits_of(x) >= kSign ? ~bits_of(x) : bits_of(x) ^ kSign);
    return float_from_bits(rank >= kSign ? rank ^ kSign : ~rank);
  }

  float dots[kTileQueries][kTileKeys + 8];  // and then the exponentials
  float weights[kTileQueries][kTileKeys];
  uint4 codes[kTileKeys / 32][kWarp];
  int new_codes[kTileQueries];
};

}  // namespace isobit::gpu
