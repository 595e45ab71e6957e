#pragma once

// AMX's eight tile registers. GCC 12's intrinsics do not tell the compiler what memory they touch.

#include <cstdint>

#include "numerics/scalar.h"

namespace isobit::cpu::amx {

// While it lives, the calling thread's registers have these shapes.
class TileRegisters {
 public:
  struct Shapes {
    uint8_t palette = 1;
    uint8_t reserved[15] = {};
    uint16_t row_bytes[16];
    uint8_t rows[16];
  };

  explicit TileRegisters(const Shapes& shapes) { asm volatile("ldtilecfg %0" : : "m"(shapes)); }
  TileRegisters(const TileRegisters&) = delete;
  TileRegisters& operator=(const TileRegisters&) = delete;
  ~TileRegisters() { asm volatile("tilerelease"); }
};

template <int kTile>
ISOBIT_INLINE void load_tile(const void* from, int64_t stride) {
  asm volatile("tileloadd (%0,%1), %%tmm%c2" : : "r"(from), "r"(stride), "i"(kTile) : "memory");
}

template <int kTile>
ISOBIT_INLINE void store_tile(void* to, int64_t stride) {
  asm volatile("tilestored %%tmm%c2, (%0,%1)" : : "r"(to), "r"(stride), "i"(kTile) : "memory");
}

template <int kTile>
ISOBIT_INLINE void clear_tile() {
  asm volatile("tilezero %%tmm%c0" : : "i"(kTile));
}

// sums[m][n] += the sum over k of a[m][k] * b[k / 4][n][k % 4], in signed bytes.
template <int kSums, int kA, int kB>
ISOBIT_INLINE void add_tile_product() {
  asm volatile("tdpbssd %%tmm%c2, %%tmm%c1, %%tmm%c0" : : "i"(kSums), "i"(kA), "i"(kB));
}

}  // namespace isobit::cpu::amx
