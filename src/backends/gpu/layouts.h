#pragma once

// How weights, activations and the KV cache lie in device memory: as the fragments that a warp's
// m16n8k32 instruction takes. In a fragment, lane 4 * g + t holds part t of rows g and g + 8, or of
// column g.

#include <vector_types.h>

#include <cstddef>

#include "base/arithmetic.h"
#include "formats/block.h"
#include "numerics/attention.h"

namespace isobit::gpu {

inline constexpr int kWarp = 32;
inline constexpr int kTileRows = 16;
inline constexpr int kTileColumns = 8;
inline constexpr int kMaxSlices = 8;

// A matmul advances by steps of four groups. The last is padded with zeros, which change no sum.
// Steps may be fetched in pairs, so weights and activations are allocated with one to spare.
inline constexpr int kStepGroups = 4;
inline constexpr int kStepWeights = kStepGroups * kGroupSize;

// Byte offsets within one step of one tile. Codes sit in the top bits of a byte, so most unpack
// with one mask; their scales shrink by the same power of two, which is exact.
template <class Format>
struct WeightStep {
  static_assert(Format::kZero == 0 || Format::kZero == 1 << (Format::kBits - 1));
  static constexpr bool kSigned = Format::kZero != 0;
  static constexpr int kShift = 8 - Format::kBits;

  // A uint4 for each lane: one group's bytes, or the top nibbles of two groups, or the two low bits
  // of all four. Single low bits take a uint2.
  static constexpr int kPlanes = Format::kBits / 2;
  static constexpr int kSingleBits = kPlanes * kWarp * sizeof(uint4);
  static constexpr int kWords = kSingleBits + Format::kBits % 2 * kWarp * sizeof(uint2);

  // A word for each group and pair of rows: two f16 scales (then, in a second set, two offsets),
  // or four sub-scale bytes biased by 128. The latter's f16 fields are in a separate array.
  static constexpr bool kHasBlockScales = Format::kSubScales != SubScales::none;
  static constexpr int kWordSets = Format::kHasOffset && !kHasBlockScales ? 2 : 1;
  static constexpr int kBytes = kWords + kWordSets * 8 * sizeof(uint4);
  static_assert(!kHasBlockScales || Format::kWeights == 2 * kStepWeights);
};

// Float formats instead have tiles of 32 rows, and 16 bytes of each row in a step.
struct DeviceMatrix {
  TensorType type;
  int rows;
  int columns;
  int tiles;
  int steps;
  uint8_t* data;        // [tile][step]
  uint2* block_scales;  // [tile][step / 2][pair of rows]: two scales, two offsets
};

// One step of 8 columns. A token is one column, or with 16-bit codes two: high bytes, then low.
struct ActivationStep {
  uint4 codes[kStepGroups / 2][kWarp];
  float4 scales[kStepGroups / 2][4];  // two groups of two columns
  float4 scaled_sums[kStepGroups / 2][4];
};

// The widest block of columns that a matmul reads at once.
inline constexpr int kColumnPadding = 64;

struct QuantizedRows {
  ActivationStep* data;  // [tile of columns][step]; null for none
  int steps;
  bool wide;
};

// Heads are padded with zeros to one of the sizes that kernels are compiled for.
ISOBIT_INLINE constexpr int padded_head_size(int size) {
  return size <= 64 ? 64 : size <= 128 ? round_up(size, 32) : size <= 256 ? 256 : kMaxHeadSize;
}

// Larger heads are taken in pieces of this size, which fit registers and shared memory.
inline constexpr int kHeadPiece = 128;

// A fragment holds eight codes: their signed high bytes and then their unsigned low bytes, or just
// eight signed bytes. A tile is the keys' scales, the values' scales, and then fragments: keys as
// [piece][key / 8][element / 32][lane], and values as [element / 8][key / 32][lane].
ISOBIT_INLINE constexpr int fragment_bytes(bool narrow) { return narrow ? 8 : 16; }

ISOBIT_INLINE constexpr size_t kv_tile_bytes(int head_size, KvNarrow narrow) {
  return 2 * sizeof(float) * kTileKeys +
         kTileKeys * padded_head_size(head_size) / 8 *
             (fragment_bytes(narrow.keys) + fragment_bytes(narrow.values));
}

struct KvView {
  uint8_t* in_first_page;
  size_t page_bytes;
  int pool;
  int heads;
  int head_size;
  KvNarrow narrow;
};

struct StateView {
  float* in_first_slot;
  size_t slot_floats;
};

// What one tile adds to one query: a Partial, padded to four floats, then the numerators.
ISOBIT_INLINE constexpr int tile_sum_floats(int head_size) {
  return 4 + padded_head_size(head_size);
}

}  // namespace isobit::gpu
