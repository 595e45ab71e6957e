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
    default:
      return visit(std::integral_constant<int, kMaxDeviceHeadSize>{});
  }
}

template <int kSize>
ISOBIT_DEVICE KvTile<kSize>& kv_tile(const KvView& kv, int page, int head) {
  return reinterpret_cast<KvTile<kSize>*>(kv.in_first_page + page * kv.page_bytes)[head];
}

ISOBIT_DEVICE void put_code(uint4& fragment, int slot, int code) {
  auto* bytes = reinterpret_cast<uint8_t*>(&fragment);
  bytes[slot] = code >> 8;
  bytes[8 + slot] = code;
}

// Puts one of 32 elements of a query or key among the four lanes that share them.
ISOBIT_DEVICE void put_element(uint4* lanes, int element, int code) {
  put_code(lanes[element % 16 / 4], element % 32 / 16 * 4 + element % 4, code);
}

// The same for one of 32 keys' weight or value. The order is the one in which scores come out of
// the tensor cores, so that weights need not move between lanes.
ISOBIT_DEVICE void put_for_key(uint4* lanes, int key, int code) {
  put_code(lanes[key % 8 / 2], key % 32 / 8 * 2 + key % 2, code);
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
ISOBIT_DEVICE float4 dot_codes(const SplitRows (&rows)[kChunks], const Column& column) {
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
    const unsigned sum =
        (static_cast<unsigned>(part(high, i)) * 256 + part(middle, i)) * 256 + part(low, i);
    return static_cast<float>(static_cast<int>(sum));
  };
  return {total(0), total(1), total(2), total(3)};
}

}  // namespace isobit::gpu
