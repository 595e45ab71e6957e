#pragma once

// A codebook format is multiplied as a 4-bit one, once its entries are looked up.

#include "backends/cpu/packed_layout.h"

namespace isobit::cpu::ISOBIT_ISA {

// It begins as the planes of a 4-bit format do.
struct LookedUpGroup {
  Words nibbles[4][kPanelTiles];
  Words sub_scales[kPanelTiles];  // one, or a pair
};

// Two passes over a block, so that no look-up waits for its index.
template <class Format>
[[gnu::noinline]] void look_up_block(const uint8_t* header, LookedUpGroup* __restrict groups) {
  using Layout = PackedBlock<Format>;
  using Record = RecordLayout<Format>;
  constexpr int kEntryParts = Record::kEntryWeights / 4;
  constexpr int kTiles = Format::kGroups * kPanelTiles;
  const auto words = [&](int group, int index, int tile) ISOBIT_INLINE_LAMBDA {
    return header + Layout::planes_of(0) + group * Layout::kGroupBytes +
           Layout::plane(index, tile * kLanes);
  };
  Words indices[kTiles][Record::kIndices];
  Words signs[kTiles];
#pragma GCC unroll 1
  for (int group = 0; group < Format::kGroups; ++group) {
    ISOBIT_UNROLL
    for (int tile = 0; tile < kPanelTiles; ++tile) {
      Words bytes{};
      ISOBIT_UNROLL
      for (int i = 0; i < Record::kBytes; ++i) {
        bytes |= load_bytes(header + Layout::record_byte(group, i, tile * kLanes)) << 8 * i;
      }
      const RecordReader<Format, Words> record(
          [&](int index) ISOBIT_INLINE_LAMBDA { return load<Words>(words(group, index, tile)); },
          bytes);
      groups[group].sub_scales[tile] = record.sub_scales();
      signs[group * kPanelTiles + tile] = record.signs();
      ISOBIT_UNROLL
      for (int i = 0; i < Record::kIndices; ++i)
        indices[group * kPanelTiles + tile][i] =
            record.index(i * kEntryParts / 4, i * kEntryParts % 4);
    }
  }
  const uint32_t* table = kCodebookEntries<typename Format::Codebook>.of;
#pragma GCC unroll 1
  for (int group = 0; group < Format::kGroups; ++group) {
    ISOBIT_UNROLL
    for (int tile = 0; tile < kPanelTiles; ++tile) {
      const int at = group * kPanelTiles + tile;
      const auto entries = [&](int entry) ISOBIT_INLINE_LAMBDA {
        // An index of 8 bits is ready as it is stored.
        if constexpr (Record::kHighBits == 0)
          return gather<uint8_t>(table, words(group, entry / 4, tile) + entry % 4);
        return gather<uint32_t>(table, reinterpret_cast<const uint8_t*>(&indices[at][entry]));
      };
      const auto put = [&](int part, Words digits) ISOBIT_INLINE_LAMBDA {
        groups[group].nibbles[part][tile] = digits | signs_of_part(signs[at], part);
      };
      ISOBIT_UNROLL
      for (int entry = 0; entry < Record::kIndices / 2; ++entry) {
        const Words first = entries(entry);
        const Words second = entries(Record::kIndices / 2 + entry);
        if constexpr (kEntryParts == 1) {
          put(entry, first | second << 16);
        } else {
          put(2 * entry, join_pairs(first, second << 16));
          put(2 * entry + 1, join_pairs(first >> 16, second));
        }
      }
    }
  }
}

}  // namespace isobit::cpu::ISOBIT_ISA
