#include "formats/tensor_type.h"

#include <algorithm>
#include <array>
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
    for (size_t at = 0; at < weights.size(); at += Format::kWeights) {
      if constexpr (Format::kQuantized) {
        typename Format::Fields fields{};
        unpack_block<Format>(row, at / Format::kWeights, fields);
        look_up_entries<Format>(fields);
        for (int i = 0; i < Format::kWeights; ++i) {
          weights[at + i] = decode_weight<Format>(fields, i);
        }
      } else {
        weights[at] = Format::load(row + at * Format::kBytes);
      }
    }
  });
}

}  // namespace isobit
