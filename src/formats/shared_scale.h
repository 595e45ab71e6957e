#pragma once

// Q4_0 and Q8_0 with fewer scales. They are made at load, and no file holds them.

#include "formats/q4_0.h"
#include "formats/q8_0.h"

namespace isobit {

// More blocks than any row has.
inline constexpr int kWholeRow = 1 << 26;

// An f16 scale, then the codes of kBlocks blocks, over and over. A row's last run may be short.
template <class BaseFormat, int kBlocks>
struct SharedScale : BaseFormat {
  using Base = BaseFormat;
  static constexpr int kBytes = Base::kBytes - 2;
  static constexpr int kBlocksPerScale = kBlocks;

  ISOBIT_INLINE static void unpack(const uint8_t* row, size_t index,
                                   typename Base::Fields& fields) {
    const uint8_t* run = row + index / kBlocks * (2 + size_t{kBlocks} * kBytes);
    fields.scale = load_u16(run);
    Base::unpack_codes(run + 2 + index % kBlocks * kBytes, fields.stored);
  }
};

struct Q4_0_64 : SharedScale<Q4_0, 2> {
  static constexpr TensorType kType = TensorType::q4_0_64;
  static constexpr const char* kName = "Q4_0_64";
};

struct Q4_0_128 : SharedScale<Q4_0, 4> {
  static constexpr TensorType kType = TensorType::q4_0_128;
  static constexpr const char* kName = "Q4_0_128";
};

struct Q4_0_C : SharedScale<Q4_0, kWholeRow> {
  static constexpr TensorType kType = TensorType::q4_0_c;
  static constexpr const char* kName = "Q4_0_C";
};

struct Q8_0_C : SharedScale<Q8_0, kWholeRow> {
  static constexpr TensorType kType = TensorType::q8_0_c;
  static constexpr const char* kName = "Q8_0_C";
};

// The format whose codes a format has.
template <class Format>
struct BaseOf {
  using Type = Format;
};

template <class Format>
requires(Format::kBlocksPerScale > 1) struct BaseOf<Format> {
  using Type = typename Format::Base;
};

template <class Format>
inline constexpr bool kMayShareScales =
    Format::kType == Q4_0::kType || Format::kType == Q8_0::kType;

}  // namespace isobit
