#pragma once

// How the CPU holds one head's keys and values for one tile. Both are strips of 16 columns of int16
// pairs, so one kernel multiplies either: keys are [key / 16][element / 2][key % 16][2], and values
// [element / 16][key / 2][element % 16][2].

#include <cstddef>

#include "base/arithmetic.h"
#include "numerics/attention.h"

namespace isobit::cpu {

inline constexpr int kStripColumns = 16;

struct KvTile {
  ISOBIT_INLINE KvTile(uint8_t* start, int head_size)
      : key_scales(reinterpret_cast<float*>(start)),
        value_scales(key_scales + kTileKeys),
        keys(reinterpret_cast<int16_t*>(value_scales + kTileKeys)),
        values(keys + kTileKeys * head_size) {}

  ISOBIT_INLINE static size_t bytes(int head_size) {
    return kTileKeys *
           (2 * sizeof(float) + (head_size + round_up(head_size, kStripColumns)) * sizeof(int16_t));
  }

  // In a matrix whose columns are `depth` long.
  ISOBIT_INLINE static int index(int column, int element, int depth) {
    return column / kStripColumns * kStripColumns * depth + element / 2 * 2 * kStripColumns +
           column % kStripColumns * 2 + element % 2;
  }

  float* key_scales;
  float* value_scales;
  int16_t* keys;
  int16_t* values;
};

// One head's tiles in one sequence.
struct KvHistory {
  uint8_t* in_first_page;
  size_t page_bytes;
  const int* pages;
  int head_size;

  ISOBIT_INLINE KvTile tile_of(int position) const {
    return {in_first_page + pages[position / kTileKeys] * page_bytes, head_size};
  }
};

}  // namespace isobit::cpu
