#include "formats/tensor_type.h"

#include <algorithm>
#include <array>
#include <cstring>
#include <map>
#include <vector>

#include "base/arithmetic.h"
#include "base/fail.h"
#include "formats/formats.h"
#include "formats/long_rows.h"
#include "formats/paired_mxfp4.h"
#include "numerics/long_sums.h"

namespace isobit {
namespace {

std::string foreign_type_name(uint32_t id) {
  static const std::map<uint32_t, std::string> names = {
      {9, "Q8_1"}, {15, "Q8_K"}, {24, "I8"},    {25, "I16"},   {26, "I32"},
      {27, "I64"}, {28, "F64"},  {34, "TQ1_0"}, {35, "TQ2_0"}, {40, "NVFP4"}};
  const auto found = names.find(id);
  return found == names.end() ? concat("with id ", id) : found->second;
}

template <class... Formats>
constexpr auto describe(FormatList<Formats...> /*list*/) {
  const auto one = []<class Format>(Format) {
    TypeInfo info = {Format::kType,  Format::kName,      Format::kWeights,
                     Format::kBytes, Format::kQuantized, 1};
    if constexpr (Format::kQuantized) info.blocks_per_scale = Format::kBlocksPerScale;
    return info;
  };
  return std::array{one(Formats{})...};
}

constexpr auto kTypes = describe(AllFormats{});
constexpr TypeInfo kR8 = {TensorType::r8, "R8", 1, 1, true, 1};
constexpr TypeInfo kQ16 = {TensorType::q16, "Q16", 1, 2, true, 1};

// f16_to_f32 without branches, so that it is vectorized.
ISOBIT_INLINE float widen_f16(uint16_t half) {
  constexpr int32_t kRebase = 112 << 23;
  const int32_t rest = half & 0x7fff;
  const int32_t is_small = rest < 0x400 ? -1 : 0;
  const int32_t normal = (rest << 13) + kRebase + (rest >= 0x7c00 ? kRebase : 0);
  const uint32_t small = bits_of(static_cast<float>(rest) * 0x1p-24f);
  return float_from_bits((small & is_small) | (normal & ~is_small) | (half & 0x8000u) << 16);
}

// decode_weight for 16 weights. What they share is out of the loop, so that it is vectorized.
template <class Format>
ISOBIT_INLINE void decode_half_group(const typename Format::Fields& fields, int half,
                                     float* weights) {
  float scale = group_scale<Format>(fields, half / 2);
  if constexpr (Format::kSubScales == SubScales::per_16) scale *= fields.sub_scales[half];
  float offset = group_offset<Format>(fields, half / 2);
  if constexpr (kHasHalfOffsets<Format>) offset *= fields.sub_offsets[half];
#pragma GCC unroll 1
  for (int i = 0; i < 16; ++i) {
    const float weight = scale * static_cast<float>(code_of<Format>(fields.stored[16 * half + i]));
    weights[i] = Format::kHasOffset ? weight + offset : weight;
  }
}

template <class Format>
void decode_weights(const uint8_t* __restrict row, size_t count, float* __restrict weights) {
  if constexpr (Format::kQuantized) {
    for (size_t block = 0; block < count / Format::kWeights; ++block) {
      typename Format::Fields fields{};
      unpack_block<Format>(row, block, fields);
      look_up_entries<Format>(fields);
#pragma GCC unroll 1
      for (int half = 0; half < Format::kWeights / 16; ++half, weights += 16)
        decode_half_group<Format>(fields, half, weights);
    }
  } else if constexpr (Format::kBytes == 2) {
    for (size_t i = 0; i < count; ++i) {
      uint16_t half = 0;
      std::memcpy(&half, row + 2 * i, sizeof half);
      weights[i] = Format::kType == TensorType::f16 ? widen_f16(half) : bf16_to_f32(half);
    }
  } else {
    std::copy_n(row, count * Format::kBytes, reinterpret_cast<uint8_t*>(weights));
  }
}

}  // namespace

std::span<const TypeInfo> all_types() { return std::span(kTypes).first(FileFormats::kCount); }

std::span<const TypeInfo> all_runnable_types() { return kTypes; }

const TypeInfo& type_info(TensorType type) {
  if (has_long_rows(type)) return type == TensorType::r8 ? kR8 : kQ16;
  if (type == kPairedMxfp4) type = TensorType::mxfp4;
  return *std::find_if(kTypes.begin(), kTypes.end(), [&](auto& info) { return info.type == type; });
}

TensorType tensor_type_from_id(uint32_t id) {
  if (TensorType{id} == kPairedMxfp4) return kPairedMxfp4;
  for (const TypeInfo& info : all_types()) {
    if (static_cast<uint32_t>(info.type) == id) return info.type;
  }
  std::vector<std::string_view> known;
  for (const TypeInfo& info : all_types()) known.push_back(info.name);
  fail("the format ", foreign_type_name(id), " is not supported (known: ", join(known), ")");
}

size_t row_bytes(TensorType type, int64_t columns) {
  const TypeInfo& info = type_info(type);
  if (has_long_rows(type))
    return kLongRowScaleBytes + round_up<size_t>(columns, kLongBlock) * info.block_bytes;
  const auto blocks = static_cast<size_t>(columns / info.block_weights);
  const size_t shared_scales =
      info.blocks_per_scale == 1 ? 0 : divide_up<size_t>(blocks, info.blocks_per_scale);
  return blocks * info.block_bytes + 2 * shared_scales;
}

void decode_row(TensorType type, const uint8_t* row, std::span<float> weights) {
  if (has_long_rows(type)) return decode_long_row(type, row, weights);
  if (type == kPairedMxfp4) {
    std::vector<uint8_t> blocks(row_bytes(type, std::ssize(weights)));
    unpair_blocks(row, blocks.size(), blocks.data());
    return decode_row(TensorType::mxfp4, blocks.data(), weights);
  }
  visit_format(type, [&]<class Format>(Format) {
    decode_weights<Format>(row, weights.size(), weights.data());
  });
}

}  // namespace isobit
