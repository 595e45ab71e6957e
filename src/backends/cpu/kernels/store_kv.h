#pragma once

// Quantizes a head's key and value into their tile.

#include "backends/cpu/kv_layout.h"

namespace isobit::cpu::ISOBIT_ISA {

// A key is a column of its matrix.
template <class Code>
ISOBIT_INLINE void put_key(const int16_t* codes, int size, int slot, uint8_t* keys) {
  Code* to = reinterpret_cast<Code*>(keys) + KvTile::index(slot, 0, size);
  for (int i = 0; i < size; i += 2, to += 2 * kStripColumns) {
    const Code pair[] = {static_cast<Code>(codes[i]), static_cast<Code>(codes[i + 1])};
    __builtin_memcpy(to, pair, sizeof pair);
  }
}

// A value is an element of each column.
template <class Code>
ISOBIT_INLINE void put_value(const int16_t* codes, int size, int slot, uint8_t* values) {
  for (int first = 0; first < size; first += kStripColumns) {
    Code* to = reinterpret_cast<Code*>(values) + KvTile::index(first, slot, kTileKeys);
    for (int i = 0; i < smaller(kStripColumns, size - first); ++i)
      to[2 * i] = static_cast<Code>(codes[first + i]);
  }
}

// Calls work(size), which is a constant if it is a usual one: short loops of unknown length are
// slow.
template <class Work>
ISOBIT_INLINE auto with_head_size(int size, const Work& work) {
  return size == 64 ? work(64) : size == 128 ? work(128) : work(size);
}

inline void store_kv(const KvHistory& history, int position, const float* key, const float* value) {
  const int size = history.head_size;
  int16_t key_codes[kMaxHeadSize];
  int16_t value_codes[kMaxHeadSize];
  const KvScales scales = with_head_size(size, [&](int count) ISOBIT_INLINE_LAMBDA {
    return stored_scales(quantize_key(key, count, history.narrow.keys, key_codes),
                         quantize_value(value, count, history.narrow.values, value_codes));
  });
  const KvTile tile = history.tile_of(position);
  const int slot = position % kTileKeys;
  tile.key_scales[slot] = scales.key;
  tile.value_scales[slot] = scales.value;
  history.narrow.keys ? put_key<int8_t>(key_codes, size, slot, tile.keys)
                      : put_key<int16_t>(key_codes, size, slot, tile.keys);
  history.narrow.values ? put_value<int8_t>(value_codes, size, slot, tile.values)
                        : put_value<int16_t>(value_codes, size, slot, tile.values);
}

}  // namespace isobit::cpu::ISOBIT_ISA
