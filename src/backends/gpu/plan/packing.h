#pragma once

// From a file's rows to the layout of a DeviceMatrix, on the host or in a kernel.

#include "backends/gpu/plan/layouts.h"
#include "formats/formats.h"

namespace isobit::gpu {

inline constexpr int kPairWeights = 2 * kStepWeights;
// They share a pair of steps of a tile: one for each group of each row.
inline constexpr int kPackers = kTileRows * 2 * kStepGroups;

// A matrix with no addresses yet, and the bytes of its data and of the block scales after them.
struct MatrixShape {
  DeviceMatrix matrix;
  size_t data_bytes;
  size_t scale_bytes;

  DeviceMatrix at(uint8_t* start) const;
};

MatrixShape shape_of(TensorType type, int rows, int columns);

// For a device that cannot pack. `matrix` is in the host's memory, zeroed, and `source` holds
// `rows` rows as in the file, starting at a whole tile.
void pack_on_host(const DeviceMatrix& matrix, const uint8_t* source, int first_row, int rows);

// Where the bits of one code are, in a step: `high` has its top 8, 4 or 2, and `low` the rest.
struct CodePlace {
  int high;
  int high_shift;
  int low;
  int low_shift;
};

template <class Format>
constexpr int kLowBits = Format::kBits % (Format::kBits < 4 ? 2 : 4);

template <class Format>
ISOBIT_INLINE CodePlace place_of(int row, int index) {
  const int group = index / kGroupSize;
  const int lane = row % 8 * 4 + index % 16 / 4;
  const int word = index % kGroupSize / 16 * 2 + row / 8;
  const auto in_plane = [&](int plane, int byte) {
    return (plane * kWarp + lane) * 16 + word * 4 + byte;
  };
  const int byte = index % 4;
  CodePlace place = {in_plane(group / 2, byte), group % 2 == 0 ? 4 : 0};
  if constexpr (Format::kBits == 8) place = {in_plane(group, byte), 0};
  if constexpr (Format::kBits < 4) place = {in_plane(0, byte), 2 * group};
  if constexpr (Format::kHasLevels)
    place = {in_plane(group / 2, group % 2 * 2 + byte / 2), byte % 2 * 4};
  const int single = WeightStep<Format>::kSingleBits + lane * 8 + word / 2 * 4 + byte;
  place.low = kLowBits<Format> == 2 ? in_plane(2, byte) : single;
  place.low_shift = kLowBits<Format> == 2 ? 2 * group : word % 2 * 4 + group;
  return place;
}

// A row's f16 scale for a pair of steps. Its offset is two halves on.
ISOBIT_INLINE uint16_t* block_scale_of(const DeviceMatrix& matrix, size_t step, int row) {
  return matrix.block_scales + (step / 2 * 8 + row % 8) * 4 + row / 8;
}

// Two steps of one row.
template <class Format>
using PairFields = typename Format::Fields[kPairWeights / Format::kWeights];

// The codes of one lane of step `which` share bytes with no others.
template <class Format>
ISOBIT_INLINE void pack_codes(const PairFields<Format>* fields, int which, int lane,
                              uint8_t* step) {
  constexpr int kLow = kLowBits<Format>;
#ifdef __CUDA_ARCH__
#pragma unroll 1
#endif
  for (int i = 0; i < 2 * kStepWeights / 4; ++i) {
    const int row = lane / 4 + i % 2 * 8;
    const int index = i / 8 * 16 + lane % 4 * 4 + i / 2 % 4;
    const int in_pair = which * kStepWeights + index;
    const int code =
        fields[row][in_pair / Format::kWeights].stored[in_pair % Format::kWeights] ^ Format::kZero;
    const CodePlace place = place_of<Format>(row, index);
    step[place.high] |= code >> kLow << place.high_shift;
    if constexpr (kLow > 0) step[place.low] |= (code & ((1 << kLow) - 1)) << place.low_shift;
  }
}

// `group` counts from the start of the pair of steps.
template <class Format>
ISOBIT_INLINE void pack_field(const typename Format::Fields& block, int row, int group,
                              uint8_t* step) {
  using Layout = WeightStep<Format>;
  uint8_t* field = step + Layout::field(row, group % kStepGroups);
  if constexpr (Format::kSubScales == SubScales::per_16) {
    for (int half = 0; half < 2; ++half) {
      const int offset = Format::kHasOffset ? block.sub_offsets[2 * group + half] : 0;
      field[half] = block.sub_scales[2 * group + half] + 16 * offset + 128;
    }
  } else if constexpr (Format::kSubScales == SubScales::per_32) {
    field[0] = block.sub_scales[group] + 128;
    if constexpr (Format::kHasOffset) field[1] = block.sub_offsets[group] + 128;
  } else if (group % Layout::kFieldGroups == 0) {
    __builtin_memcpy(field, &block.scale, Layout::kFieldBytes);
    if constexpr (Format::kHasOffset)
      __builtin_memcpy(step + Layout::field(row, group % kStepGroups, 1), &block.offset, 2);
  }
}

template <class Format>
ISOBIT_INLINE void store_record(const PackedRecord& record, int row, int group, uint8_t* step) {
  using Layout = WeightStep<Format>;
  for (int i = 0; i < RecordLayout<Format>::kWords; ++i) {
    __builtin_memcpy(step + Layout::record_word(row, group % kStepGroups, i), &record.words[i], 4);
  }
  if constexpr (RecordLayout<Format>::kBytes > 0) {
    for (int i = 0; i < RecordLayout<Format>::kBytes; ++i) {
      step[Layout::record_byte(row, group % kStepGroups, i)] = record.bytes >> 8 * i;
    }
  }
}

template <class Format>
ISOBIT_INLINE uint8_t* float_weight(const DeviceMatrix& matrix, int row, int column) {
  constexpr int kPerStep = 16 / Format::kBytes;
  const size_t step = static_cast<size_t>(row / kWarp) * matrix.steps + column / kPerStep;
  return matrix.data + (step * kWarp + row % kWarp) * 16 + column % kPerStep * Format::kBytes;
}

struct alignas(kVectorBytes) PackedVector {
  uint32_t words[kVectorBytes / 4];
};

template <class Format>
struct PackingSpace {
  static constexpr int kStepVectors = WeightStep<Format>::kBytes / kVectorBytes;
  PairFields<Format> fields[kTileRows];
  PackedVector steps[2 * kStepVectors];
};

// Packs a pair of steps of a tile. All packers end one phase before any begins the next.
template <class Format>
struct PairPacker {
  using Space = PackingSpace<Format>;
  static constexpr int kBlocks = kPairWeights / Format::kWeights;

  ISOBIT_INLINE void unpack(Space& space, int packer) const {
    if (packer < kTileRows * kBlocks) {
      const int row = tile * kTileRows + packer / kBlocks;
      const int block = pair * kBlocks + packer % kBlocks;
      auto& unpacked = space.fields[packer / kBlocks][packer % kBlocks];
      unpacked = {};
      if (row < rows && block < matrix.columns / Format::kWeights) {
        unpack_block<Format>(source + row * stride, block, unpacked);
      }
    }
    for (int i = packer; i < 2 * Space::kStepVectors; i += kPackers) space.steps[i] = {};
  }

  ISOBIT_INLINE void pack(Space& space, int packer) const {
    const int row = packer / (2 * kStepGroups);
    const int group = packer % (2 * kStepGroups);
    const auto& block = space.fields[row][group / Format::kGroups];
    if constexpr (Format::kHasCodebook) {
      store_record<Format>(pack_record<Format>(block, group), row, group,
                           step(space, group / kStepGroups));
    } else {
      pack_field<Format>(block, row, group, step(space, group / kStepGroups));
      const int which = packer / kWarp;
      if (which < 2) pack_codes<Format>(space.fields, which, packer % kWarp, step(space, which));
    }
    if (WeightStep<Format>::kHasBlockScales && group == 0) store_block_scales(block, row);
  }

  ISOBIT_INLINE void store_block_scales(const typename Format::Fields& block, int row) const {
    uint16_t* halves = block_scale_of(matrix, first_step(), row);
    halves[0] = block.scale;
    halves[2] = block.offset;
  }

  ISOBIT_INLINE void store(const Space& space, int packer) const {
    const int vectors = (matrix.steps - 2 * pair > 1 ? 2 : 1) * Space::kStepVectors;
    auto* out = reinterpret_cast<PackedVector*>(matrix.data) + first_step() * Space::kStepVectors;
    for (int i = packer; i < vectors; i += kPackers) out[i] = space.steps[i];
  }

  ISOBIT_INLINE size_t first_step() const {
    return static_cast<size_t>(first_tile + tile) * matrix.steps + 2 * pair;
  }
  ISOBIT_INLINE static uint8_t* step(Space& space, int which) {
    return reinterpret_cast<uint8_t*>(&space.steps[which * Space::kStepVectors]);
  }

  DeviceMatrix matrix;
  const uint8_t* source;
  size_t stride;
  int first_tile;
  int rows;
  int tile;  // of the source
  int pair;
};

}  // namespace isobit::gpu
