#pragma once

// How the CPU holds one head's keys and values for one tile. Both are strips of 16 columns of code
// pairs, so one kernel multiplies either: keys are [key / 16][element / 2][key % 16][2], and values
// [element / 16][key / 2][element % 16][2].

#include <cstddef>

#include "base/arithmetic.h"
#include "numerics/attention.h"

namespace isobit::cpu {

inline constexpr int kStripColumns = 16;

struct KvTile {
  ISOBIT_INLINE static size_t key_bytes(int head_size, KvNarrow narrow) {
    return size_t{kTileKeys} * head_size * (narrow.keys ? 1 : 2);
  }

  ISOBIT_INLINE KvTile(uint8_t* start, int head_size, KvNarrow narrow)
      : key_scales(reinterpret_cast<float*>(start)),
        value_scales(key_scales + kTileKeys),
        keys(reinterpret_cast<uint8_t*>(value_scales + kTileKeys)),
        values(keys + key_bytes(head_size, narrow)) {}

  ISOBIT_INLINE static size_t bytes(int head_size, KvNarrow narrow) {
    return 2 * sizeof(float) * kTileKeys + key_bytes(head_size, narrow) +
           size_t{kTileKeys} * round_up(head_size, kStripColumns) * (narrow.values ? 1 : 2);
  }

  // In a matrix whose columns are `depth` long.
  ISOBIT_INLINE static int index(int column, int element, int depth) {
    return column / kStripColumns * kStripColumns * depth + element / 2 * 2 * kStripColumns +
           column % kStripColumns * 2 + element % 2;
  }

  float* key_scales;
  float* value_scales;
  uint8_t* keys;
  uint8_t* values;
};

// One head's tiles in one sequence.
struct KvHistory {
  uint8_t* in_first_page;
  size_t page_bytes;
  const int* pages;
  int head_size;
  KvNarrow narrow;

  ISOBIT_INLINE KvTile tile_of(int position) const {
    return {in_first_page + pages[position / kTileKeys] * page_bytes, head_size, narrow};
  }
};

}  // namespace isobit::cpu
