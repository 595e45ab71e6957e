#pragma once

// 16-bit dot products from int8 products, and the layouts that feed them.

#include "backends/gpu/cuda/kernels/common.cuh"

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
  static constexpr int kPatches = kTileKeys / 8 * kChunks;  // of one piece of the keys or values
};

// The portable set multiplies only signed bytes. So its low bytes count as signed, and a code's
// high byte is that of the code plus this.
inline constexpr int kLowByteBias = kPortable ? 128 : 0;

// The high bytes of four narrow codes.
ISOBIT_DEVICE unsigned sign_bytes(unsigned bytes) {
  return kPortable ? 0 : (bytes >> 7 & 0x01010101) * 0xff;
}

// Four codes, a byte of each in either word.
struct FourCodes {
  unsigned low;
  unsigned high;
};

// From floats that hold their codes in their low 16 bits, as a sum with kRounder does.
ISOBIT_DEVICE FourCodes split_codes(float4 with_rounder) {
  const auto biased = [](float x) { return (bits_of(x) + kLowByteBias) ^ kLowByteBias; };
  const unsigned first = __byte_perm(biased(with_rounder.x), biased(with_rounder.y), 0x5410);
  const unsigned second = __byte_perm(biased(with_rounder.z), biased(with_rounder.w), 0x5410);
  return {__byte_perm(first, second, 0x6420), __byte_perm(first, second, 0x7531)};
}

struct Patches {
  ISOBIT_DEVICE Patches from(size_t patch) const {
    return {start + patch * patch_bytes(narrow), narrow};
  }
  ISOBIT_DEVICE uint8_t* low_byte(unsigned column, unsigned slot) const {
    return start + slot / 16 * (kPatchBytes / 2) + column * 16 + slot % 16;
  }

  // The bytes of one slot, or the words of four.
  template <class Unit>
  ISOBIT_DEVICE void put(int column, int slot, Unit low, Unit high) const {
    *reinterpret_cast<Unit*>(low_byte(column, slot)) = low;
    if (!narrow) *reinterpret_cast<Unit*>(low_byte(column, slot) + kPatchBytes) = high;
  }
  ISOBIT_DEVICE void put(int column, int slot, int code) const {
    put<uint8_t>(column, slot, code, (code + kLowByteBias) >> 8);
  }

  // A fragment is eight codes: their high bytes, then their low bytes. Any eight will do, if both
  // sides of a product agree. In these, lane 4 * g + t has slots 8 t onwards of column g.
  ISOBIT_DEVICE const uint8_t* own_bytes() const {
    return low_byte(lane_index() / 4, lane_index() % 4 * 8);
  }

  // Calls visit(load), where load(patch) gives the lane's fragment, so that a loop tests the width
  // once.
  template <class Visit>
  ISOBIT_DEVICE void with_loader(const Visit& visit) const {
    const uint8_t* own = own_bytes();
#if !ISOBIT_PORTABLE_KERNELS
    // Or the compiler would work it out again for each load.
    asm("" : "+l"(own));
#endif
    const auto read = [&](int at) { return __ldcs(reinterpret_cast<const uint2*>(own + at)); };
    if (narrow) {
      visit([&](int patch) {
        const uint2 low = read(patch * kPatchBytes);
        return uint4{sign_bytes(low.x), sign_bytes(low.y), low.x, low.y};
      });
    } else {
      visit([&](int patch) {
        const uint2 low = read(2 * patch * kPatchBytes);
        const uint2 high = read((2 * patch + 1) * kPatchBytes);
        return uint4{high.x, high.y, low.x, low.y};
      });
    }
  }

  uint8_t* start;
  bool narrow;
};

struct KvTile {
  float* key_scales;
  float* value_scales;
  Patches keys;
  Patches values;
};

template <int kSize>
ISOBIT_DEVICE KvTile kv_tile(const KvView& kv, int page, int head) {
  auto* scales = reinterpret_cast<float*>(kv.in_first_page + page * kv.page_bytes +
                                          head * kv_tile_bytes(kSize, kv.narrow));
  const Patches keys = {reinterpret_cast<uint8_t*>(scales + 2 * kTileKeys), kv.narrow.keys};
  return {scales,
          scales + kTileKeys,
          keys,
          {keys.from(kTileKeys * kSize / kPatchBytes).start, kv.narrow.values}};
}

ISOBIT_DEVICE const int* page_table(const Rows& rows, int row, const KvView& kv) {
  return rows.words + rows.info[row].pages_at[kv.pool];
}

ISOBIT_DEVICE Patches wide_patches(void* start) { return {static_cast<uint8_t*>(start), false}; }

// The patches that hold a query, in column index % 8.
template <int kSize>
ISOBIT_DEVICE Patches query_patches(const Queries& queries, size_t index) {
  return wide_patches(static_cast<uint4*>(queries.codes)).from(index / 8 * (kSize / 32));
}

// The slot of a key's weight or value. It is where the key's score comes out of the tensor cores,
// so that weights need not move between lanes.
ISOBIT_DEVICE int slot_of_key(unsigned key) {
  return key % 32 / 16 * 16 + key % 8 / 2 * 4 + key % 16 / 8 * 2 + key % 2;
}

// A fragment for the rows of dot_few_rows, from shared memory. Its words are read one by one, since
// the tensor cores take them in another order.
ISOBIT_DEVICE uint4 row_fragment(const uint8_t* low, const uint8_t* high) {
  const auto* lows = reinterpret_cast<const volatile unsigned*>(low);
  const auto* highs = reinterpret_cast<const volatile unsigned*>(high);
  return {highs[0], highs[1], lows[0], lows[1]};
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

#if ISOBIT_PORTABLE_KERNELS

// A sum of products of codes, four at a time. Parts may wrap; the total fits.
struct SplitSum {
  ISOBIT_DEVICE void add(unsigned a_high, unsigned a_low, unsigned b_high, unsigned b_low) {
    high = dot_bytes(a_high, b_high, high);
    middle = dot_bytes(a_high, b_low, dot_bytes(a_low, b_high, middle));
    low = dot_bytes(a_low, b_low, low);
  }
  ISOBIT_DEVICE unsigned total() const {
    return (static_cast<unsigned>(high) * 256 + middle) * 256 + low;
  }

  int high = 0;
  int middle = 0;
  int low = 0;
};

// As below. The columns stay in their lanes.
template <int kChunks, class Column>
ISOBIT_DEVICE uint2 dot_few_rows(const uint4 (&rows)[kChunks], int used_rows,
                                 const Column& column) {
  const int t = lane_index() % 4;
  uint2 sums{};
#pragma unroll 1
  for (int row = 0; row < used_rows; ++row) {
    const auto of_row = [&](unsigned word) { return __shfl_sync(kAllLanes, word, 4 * row + t); };
    SplitSum sum;
#pragma unroll
    for (int i = 0; i < kChunks; ++i) {
      const uint4 b = column(i);
      sum.add(of_row(rows[i].x), of_row(rows[i].z), b.x, b.z);
      sum.add(of_row(rows[i].y), of_row(rows[i].w), b.y, b.w);
    }
    const unsigned total = across_lanes<1, 2>(sum.total(), Plus{});
    const unsigned left = __shfl_sync(kAllLanes, total, 8 * t);
    const unsigned right = __shfl_sync(kAllLanes, total, 8 * t + 4);
    if (lane_index() / 4 == row) sums = {left, right};
  }
  return sums;
}

#else

// column(i) is the lane's fragment for codes 32 i onwards. Parts may wrap; the total fits.
template <int kChunks, class Column>
ISOBIT_DEVICE uint4 dot_codes(const SplitRows (&rows)[kChunks], const Column& column) {
  int4 high{};
  int4 middle{};
  int4 low{};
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

// The same for the fragments of at most 8 rows. Their low bytes take the place of rows 8 onwards,
// and half of each product is dropped.
template <int kChunks, class Column>
ISOBIT_DEVICE uint2 dot_few_rows(const uint4 (&rows)[kChunks], int /*used_rows*/,
                                 const Column& column) {
  int4 high{};
  int4 high_low{};
  int4 low_high{};
  int4 low{};
#pragma unroll
  for (int i = 0; i < kChunks; ++i) {
    const uint4 a = {rows[i].x, rows[i].z, rows[i].y, rows[i].w};
    const uint4 b = column(i);
    high = mma<true, true>(a, b.x, b.y, high);
    high_low = mma<true, false>(a, b.z, b.w, high_low);
    low_high = mma<false, true>(a, b.x, b.y, low_high);
    low = mma<false, false>(a, b.z, b.w, low);
  }
  const auto total = [&](int i) {
    return (static_cast<unsigned>(part(high, i)) * 256 + part(high_low, i) +
            part(low_high, 2 + i)) *
               256 +
           part(low, 2 + i);
  };
  return {total(0), total(1)};
}

#endif

ISOBIT_DEVICE float4 to_floats(uint4 sums) {
  const auto one = [](unsigned sum) { return static_cast<float>(static_cast<int>(sum)); };
  return {one(sums.x), one(sums.y), one(sums.z), one(sums.w)};
}

}  // namespace isobit::gpu
