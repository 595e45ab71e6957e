#pragma once

// How backends hold one group of a codebook format: the file's bits, in an order that is cheap to
// take apart. A record is some words and some bytes, which each backend lays out in its own way.
//
//   words: the indices' low bytes; then the signs, if each weight has one
//   bytes: the "extras": sub-scales, the indices' high bits, then signs that weights share
//
// Even signs leave 4 bits of their word free, and the first 4 extras ride there as parities.
// A group is read in parts of 4 weights. Part p of half h is weights 16 h + 4 p onwards.

#include "formats/codebook_format.h"

namespace isobit {

template <class Format>
struct RecordLayout {
  static constexpr int kEntryWeights = Format::Codebook::kWeights;
  static constexpr int kIndices = kGroupSize / kEntryWeights;
  static constexpr int kHighBits = Format::Codebook::kIndexBits - 8;
  static constexpr int kSubScales = Format::kSubScales == SubScales::per_16 ? 2 : 1;
  static constexpr int kSubScaleBits = Format::kLargestSubScale == 15 ? 3 : 4;
  static constexpr int kSharedSigns = Format::kSigns == Signs::per_8    ? 4
                                      : Format::kSigns == Signs::per_32 ? 1
                                                                        : 0;
  static constexpr int kHighBitsAt = kSubScales * kSubScaleBits;
  static constexpr int kSharedSignsAt = kHighBitsAt + kIndices * kHighBits;
  static constexpr int kRidingBits = Format::kSigns == Signs::even ? 4 : 0;

  static constexpr int kIndexWords = kIndices / 4;
  static constexpr int kWords = kIndexWords + (kSharedSigns == 0 ? 1 : 0);
  static constexpr int kBytes = (kSharedSignsAt + kSharedSigns - kRidingBits + 7) / 8;
};

// In the word of signs, nibble n of half h has one bit for each part. Each run of 8 weights has one
// of these bits, and the two functions move those to a nibble and back.
inline constexpr uint32_t kFirstSignsOfRuns = 0x00050005;

template <class Word>
ISOBIT_INLINE Word runs_to_nibble(Word bits) {
  return (bits | bits >> 15) & 15;
}

template <class Word>
ISOBIT_INLINE Word nibble_to_runs(Word nibble) {
  return (nibble & 5) | (nibble & 10) << 15;
}

// The top bits of a part's nibbles, for both halves.
template <class Word>
ISOBIT_INLINE Word signs_of_part(Word signs, int part) {
  return signs << (3 - part) & 0x88888888;
}

struct PackedRecord {
  uint32_t words[3];
  uint32_t bytes;
};

template <class Format>
ISOBIT_INLINE PackedRecord pack_record(const CodebookFields& fields, int group) {
  using Layout = RecordLayout<Format>;
  PackedRecord record = {};
  uint32_t extras = 0;
  for (int i = 0; i < Layout::kSubScales; ++i) {
    extras |= fields.sub_scales[group * Layout::kSubScales + i] / 2 << i * Layout::kSubScaleBits;
  }
  for (int i = 0; i < Layout::kIndices; ++i) {
    const uint32_t index = fields.indices[group * Layout::kIndices + i];
    record.words[i / 4] |= (index & 255) << i % 4 * 8;
    extras |= index >> 8 << (Layout::kHighBitsAt + i * Layout::kHighBits);
  }
  uint32_t signs = 0;
  for (int part = 0; part < 4; ++part) {
    const uint32_t four = fields.signs[group] >> 4 * part;
    signs |=
        ((four & 0x10001) | (four & 0x40004) << 2 | (four & 0x20002) << 7 | (four & 0x80008) << 9)
        << part;
  }
  if constexpr (Layout::kSharedSigns > 0) {
    const uint32_t shared = runs_to_nibble(signs & kFirstSignsOfRuns);
    extras |= shared >> (4 - Layout::kSharedSigns) << Layout::kSharedSignsAt;
  } else {
    record.words[Layout::kIndexWords] =
        signs ^ (Layout::kRidingBits > 0 ? nibble_to_runs(extras) : 0);
  }
  record.bytes = extras >> Layout::kRidingBits;
  return record;
}

// `Word` is uint32_t, or a vector of them with a row in each lane.
template <class Format, class Word>
class RecordReader {
 public:
  using Layout = RecordLayout<Format>;

  // word(i) gives the record's words.
  template <class Read>
  ISOBIT_INLINE RecordReader(const Read& word, Word bytes) : extras_(bytes << Layout::kRidingBits) {
    low_bytes_[0] = word(0);
    low_bytes_[1] = Layout::kIndexWords == 1 ? low_bytes_[0] : word(1);
    if constexpr (Format::kSigns == Signs::per_32) {
      signs_ = 0 - (extras_ >> Layout::kSharedSignsAt);
    } else if constexpr (Format::kSigns == Signs::per_8) {
      signs_ = nibble_to_runs(extras_ >> Layout::kSharedSignsAt) * 0x3333;
    } else {
      signs_ = word(Layout::kIndexWords);
    }
    if constexpr (Format::kSigns == Signs::even) {
      Word parities = signs_ ^ signs_ >> 1;
      parities ^= parities >> 4;
      parities = (parities ^ parities >> 8) & kFirstSignsOfRuns;
      signs_ ^= parities;
      riding_ = runs_to_nibble(parities);
    }
  }

  // One, or a pair with 16 bits each.
  ISOBIT_INLINE Word sub_scales() const {
    constexpr uint32_t kMask = (1 << Layout::kSubScaleBits) - 1;
    const Word first = Layout::kRidingBits > 0 ? riding_ : extras_ & kMask;
    if constexpr (Layout::kSubScales == 1) return first + first + 1;
    return (first + first + 0x10001) | (extras_ << (17 - Layout::kSubScaleBits) & kMask << 17);
  }

  // Of the entry that holds a part. With 8 weights an entry, odd parts are its high 16 bits.
  ISOBIT_INLINE Word index(int half, int part) const {
    const int entry = (4 * half + part) * 4 / Layout::kEntryWeights;
    const Word low = low_bytes_[half] >> entry % 4 * 8 & 255;
    const int at = Layout::kHighBitsAt + entry * Layout::kHighBits;
    const Word high = extras_ << 8 >> at;
    return low | (high & ((1 << Layout::kHighBits) - 1) << 8);
  }

  ISOBIT_INLINE Word signs() const { return signs_; }

  // A part's stored nibbles, in the low 16 bits.
  ISOBIT_INLINE Word nibbles(const uint32_t* entries, int half, int part) const {
    const int at = 16 * part % (4 * Layout::kEntryWeights);
    return entries[index(half, part)] >> at | signs_of_part(signs_, part) >> 16 * half;
  }

 private:
  Word low_bytes_[2];
  Word extras_;
  Word riding_{};
  Word signs_;
};

}  // namespace isobit
