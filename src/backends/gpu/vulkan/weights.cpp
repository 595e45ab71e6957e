#include "backends/gpu/vulkan/weights.h"

#include "backends/gpu/plan/layouts.h"
#include "formats/formats.h"

namespace isobit::gpu::vulkan {
namespace {

struct Traits {
  int bits = 8;
  int shift = 0;
  bool has_levels = false;
  bool has_offset = false;
  bool scale_is_exponent = false;
  int sub_scale_weights = 0;
  float unit = 1;
  int step_bytes = 0;
  int fields_at = 0;
  int field_bytes = 2;
  int field_groups = 1;
  int entry_weights = 0;
  int index_high_bits = 0;
  int sub_scale_bits = 0;
  int shared_signs = 0;
  int riding_bits = 0;
};

template <class Format>
Traits traits_of() {
  using Layout = WeightStep<Format>;
  static_assert(Layout::kSigned || code_bounds<Format>().largest < 128, "codes are signed bytes");
  static_assert(kGroupSize * code_bounds<Format>().term * 128 <= 1 << 24, "sums are exact floats");
  static_assert(Format::kUnit >= 0.125f, "weights.glsl proves that no sum is subnormal");
  static_assert(!Format::kScaleIsExponent || (Format::kHasLevels && Format::kUnit == 1));
  // At the top of a byte, a signed code needs no sign extension.
  Traits traits = {.bits = Format::kBits,
                   .shift = Layout::kSigned ? Layout::kShift : 0,
                   .has_levels = Format::kHasLevels,
                   .has_offset = Format::kHasOffset,
                   .scale_is_exponent = Format::kScaleIsExponent,
                   .sub_scale_weights = Format::kSubScales == SubScales::per_32   ? 32
                                        : Format::kSubScales == SubScales::per_16 ? 16
                                                                                  : 0,
                   .unit = Format::kUnit,
                   .step_bytes = Layout::kBytes};
  if constexpr (Format::kHasCodebook) {
    using Record = RecordLayout<Format>;
    traits.fields_at = Layout::kRecordBytes;
    traits.entry_weights = Record::kEntryWeights;
    traits.index_high_bits = Record::kHighBits;
    traits.sub_scale_bits = Record::kSubScaleBits;
    traits.shared_signs = Record::kSharedSigns;
    traits.riding_bits = Record::kRidingBits;
  } else {
    traits.fields_at = Layout::kFields;
    traits.field_bytes = Layout::kFieldBytes;
    traits.field_groups = Layout::kFieldGroups;
  }
  return traits;
}

template <class Format>
uint32_t level_byte(uint32_t stored) {
  return static_cast<uint8_t>(code_of<Format>(static_cast<int>(stored)));
}

// Two levels for each two nibbles.
template <class Format>
std::vector<uint32_t> level_table() {
  std::vector<uint32_t> table(256);
  for (uint32_t nibbles = 0; nibbles < table.size(); ++nibbles)
    table[nibbles] = level_byte<Format>(nibbles & 15) | level_byte<Format>(nibbles >> 4) << 8;
  return table;
}

// For each four weights of each entry, their codes with plus signs and then with minus.
template <class Format>
std::vector<uint32_t> codebook_table() {
  using Codebook = typename Format::Codebook;
  std::vector<uint32_t> table;
  for (const uint32_t entry : kCodebookEntries<Codebook>.of) {
    for (int first = 0; first < Codebook::kWeights; first += 4) {
      for (const uint32_t sign : {0, 8}) {
        uint32_t& word = table.emplace_back();
        for (int i = 0; i < 4; ++i)
          word |= level_byte<Format>((entry >> 4 * nibble_of_weight(first + i) & 7) | sign)
                  << 8 * i;
      }
    }
  }
  return table;
}

}  // namespace

std::vector<Constant> weight_constants(TensorType type, std::initializer_list<Constant> more) {
  Traits t;
  visit_format(type, [&]<class Format>(Format) {
    if constexpr (Format::kQuantized) t = traits_of<Format>();
  });
  const uint32_t unit_bits = bits_of(t.unit / static_cast<float>(1 << t.shift));
  std::vector<Constant> constants = {t.bits,
                                     t.shift,
                                     t.has_levels,
                                     t.has_offset,
                                     t.scale_is_exponent,
                                     t.sub_scale_weights,
                                     unit_bits,
                                     t.step_bytes,
                                     t.fields_at,
                                     t.field_bytes,
                                     t.field_groups,
                                     t.entry_weights,
                                     t.index_high_bits,
                                     t.sub_scale_bits,
                                     t.shared_signs,
                                     t.riding_bits};
  constants.insert(constants.end(), more);
  return constants;
}

Address weight_tables(Recorder& recorder, TensorType type) {
  Address address;
  visit_format(type, [&]<class Format>(Format) {
    if constexpr (Format::kQuantized) {
      if constexpr (Format::kHasCodebook) {
        static const std::vector<uint32_t> table = codebook_table<Format>();
        address = recorder.table(table);
      } else if constexpr (Format::kHasLevels) {
        address = recorder.table(level_table<Format>());
      }
    }
  });
  return address;
}

}  // namespace isobit::gpu::vulkan
