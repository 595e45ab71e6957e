#pragma once

// 16-bit dot products on int8 tensor cores, and the layouts that feed them.

#include "backends/gpu/kernels/common.cuh"

namespace isobit::gpu {

// Calls visit(integral_constant<int, padded size>{}).
template <class Visit>
void visit_head_size(int head_size, const Visit& visit) {
  switch (padded_head_size(head_size)) {
    case 64:
      return visit(std::integral_constant<int, 64>{});
    case 96:
      return visit(std::integral_constant<int, 96>{});
    case 128:
      return visit(std::integral_constant<int, 128>{});
    case 256:
      return visit(std::integral_constant<int, 256>{});
    default:
      return visit(std::integral_constant<int, kMaxHeadSize>{});
  }
}

template <int kSize>
struct HeadPieces {
  static constexpr int kLength = kSize < kHeadPiece ? kSize : kHeadPiece;
  static constexpr int kCount = kSize / kLength;
  static constexpr int kChunks = kLength / 32;
  static constexpr int kFragments = kTileKeys * kLength / 8;  // of one piece of the keys or values
};

// Fragments in global memory.
struct Fragments {
  ISOBIT_DEVICE Fragments from(int index) const {
    return {start + index * fragment_bytes(narrow), narrow};
  }

  ISOBIT_DEVICE void put(int index, int slot, int code) const {
    uint8_t* bytes = from(index).start + slot;
    if (!narrow) *bytes = code >> 8;
    bytes[narrow ? 0 : 8] = code;
  }

  // As 16-bit codes.
  template <bool kNarrow>
  ISOBIT_DEVICE uint4 load(int index) const {
    if constexpr (!kNarrow) return __ldcs(reinterpret_cast<const uint4*>(start) + index);
    const uint2 low = __ldcs(reinterpret_cast<const uint2*>(start) + index);
    const auto signs = [](unsigned bytes) { return (bytes >> 7 & 0x01010101) * 0xff; };
    return {signs(low.x), signs(low.y), low.x, low.y};
  }

  // Calls visit(load), where load(index) gives a fragment, so that a loop tests the width once.
  template <class Visit>
  ISOBIT_DEVICE void with_loader(const Visit& visit) const {
    if (narrow) {
      visit([&](int index) { return load<true>(index); });
    } else {
      visit([&](int index) { return load<false>(index); });
    }
  }

  uint8_t* start;
  bool narrow;
};

struct KvTile {
  float* key_scales;
  float* value_scales;
  Fragments keys;
  Fragments values;
};

template <int kSize>
ISOBIT_DEVICE KvTile kv_tile(const KvView& kv, int page, int head) {
  auto* scales = reinterpret_cast<float*>(kv.in_first_page + page * kv.page_bytes +
                                          head * kv_tile_bytes(kSize, kv.narrow));
  const Fragments keys = {reinterpret_cast<uint8_t*>(scales + 2 * kTileKeys), kv.narrow.keys};
  return {
      scales, scales + kTileKeys, keys, {keys.from(kTileKeys * kSize / 8).start, kv.narrow.values}};
}

ISOBIT_DEVICE const int* page_table(const Rows& rows, int row, const KvView& kv) {
  return rows.words + rows.info[row].pages_at[kv.pool];
}

ISOBIT_DEVICE Fragments fragments_at(uint4* start) {
  return {reinterpret_cast<uint8_t*>(start), false};
}

// Puts one of 32 elements of a query or key among the four lanes that share them.
ISOBIT_DEVICE void put_element(const Fragments& lanes, int element, int code) {
  lanes.put(element % 16 / 4, element % 32 / 16 * 4 + element % 4, code);
}

// The same for one of 32 keys' weight or value. The order is the one in which scores come out of
// the tensor cores, so that weights need not move between lanes.
ISOBIT_DEVICE void put_for_key(const Fragments& lanes, int key, int code) {
  lanes.put(key % 8 / 2, key % 32 / 8 * 2 + key % 2, code);
}

// 16 rows of 32 codes.
struct SplitRows {
  SplitRows() = default;
  // From the fragments of rows g and g + 8.
  ISOBIT_DEVICE SplitRows(uint4 upper, uint4 lower)
      : high{upper.x, lower.x, upper.y, lower.y}, low{upper.z, lower.z, upper.w, lower.w} {}

  uint4 high;
  uint4 low;
};

// column(i) is the lane's fragment for codes 32 i onwards. Parts may wrap; the total fits.
template <int kChunks, class Column>
ISOBIT_DEVICE uint4 dot_codes(const SplitRows (&rows)[kChunks], const Column& column,
                              uint4 before = {}) {
  int4 high{};
  int4 middle{};
  int4 low = {static_cast<int>(before.x), static_cast<int>(before.y), static_cast<int>(before.z),
              static_cast<int>(before.w)};
#pragma unroll
  for (int i = 0; i < kChunks; ++i) {
    const uint4 b = column(i);
    middle = mma<true, false>(rows[i].high, b.z, b.w, middle);
    high = mma<true, true>(rows[i].high, b.x, b.y, high);
    low = mma<false, false>(rows[i].low, b.z, b.w, low);
    middle = mma<false, true>(rows[i].low, b.x, b.y, middle);
  }
  const auto total = [&](int i) {
    return (static_cast<unsigned>(part(high, i)) * 256 + part(middle, i)) * 256 + part(low, i);
  };
  return {total(0), total(1), total(2), total(3)};
}

ISOBIT_DEVICE float4 to_floats(uint4 sums) {
  const auto one = [](unsigned sum) { return static_cast<float>(static_cast<int>(sum)); };
  return {one(sums.x), one(sums.y), one(sums.z), one(sums.w)};
}

}  // namespace isobit::gpu
