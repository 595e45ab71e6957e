#pragma once

// Formats that store 4 or 8 weights as an index into a codebook. Each weight's digit from the entry
// and its sign make a stored nibble, digit | sign << 3, which picks one of the format's levels.

#include "formats/block.h"
#include "formats/codebooks.h"

namespace isobit {

// `even` signs are free but for the last of each 8, which makes their count even.
enum class Signs { each, even, per_8, per_32 };

// `unpack` leaves `stored` to look_up_entries.
struct CodebookFields : BlockFields<256> {
  uint16_t indices[64];
  uint32_t signs[8];  // bit i is for weight i of the group
};

template <int kBlockBytes, class Book, Signs kSignKind>
struct CodebookFormat : QuantizedFormat<256, kBlockBytes, 4> {
  using Fields = CodebookFields;
  using Codebook = Book;
  static constexpr bool kHasLevels = true;
  static constexpr bool kHasCodebook = true;
  static constexpr Signs kSigns = kSignKind;
};

template <class Format>
concept CodebookBased = Format::kHasCodebook;

// These formats' sub-scales are all odd.
ISOBIT_INLINE int8_t odd_sub_scale(uint32_t field) { return static_cast<int8_t>(2 * field + 1); }

// 32 signs from the 4 x 7 in a word's low bits.
ISOBIT_INLINE uint32_t even_signs(uint32_t sevens) {
  uint32_t signs = 0;
  for (int i = 0; i < 4; ++i) signs |= (sevens >> 7 * i & 127) << 8 * i;
  uint32_t parities = signs ^ signs >> 4;
  parities ^= parities >> 2;
  parities ^= parities >> 1;
  return signs | (parities & 0x01010101) << 7;
}

// Of each four nibbles the middle two trade places, so that the low nibbles of two adjacent bytes
// are adjacent weights, and so are the high ones. This is its own inverse.
ISOBIT_INLINE constexpr int nibble_of_weight(int index) {
  return index / 4 * 4 + index % 2 * 2 + index / 2 % 2;
}

// Each entry's digits, a nibble each.
template <class Codebook>
struct CodebookEntries {
  uint32_t of[1 << Codebook::kIndexBits];
};

template <class Codebook>
constexpr CodebookEntries<Codebook> decode_codebook() {
  CodebookEntries<Codebook> entries = {};
  uint32_t* entry = entries.of;
  uint32_t number = 0;
  for (const char* gap = Codebook::kGaps; *gap != 0; ++gap) {
    number += *gap == '.' ? 36 : *gap <= '9' ? *gap - '0' : *gap - 'a' + 10;
    if (*gap == '.') continue;
    uint32_t rest = number;
    for (int i = 0; i < Codebook::kWeights; ++i, rest /= Codebook::kBase) {
      *entry |= rest % Codebook::kBase << 4 * nibble_of_weight(i);
    }
    ++entry;
  }
  return entries;
}

template <class Codebook>
inline constexpr CodebookEntries<Codebook> kCodebookEntries = decode_codebook<Codebook>();

// Completes an unpacked block's `stored`, in whichever format.
template <class Format>
void look_up_entries(typename Format::Fields& fields) {
  if constexpr (Format::kHasCodebook) {
    using Codebook = typename Format::Codebook;
    for (int i = 0; i < Format::kWeights; ++i) {
      const uint32_t entry = kCodebookEntries<Codebook>.of[fields.indices[i / Codebook::kWeights]];
      const uint32_t sign = fields.signs[i / kGroupSize] >> i % kGroupSize & 1;
      fields.stored[i] = (entry >> 4 * nibble_of_weight(i % Codebook::kWeights) & 7) | sign << 3;
    }
  }
}

}  // namespace isobit
