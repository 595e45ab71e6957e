#include "formats/tensor_type.h"

#include <algorithm>
#include <map>
#include <vector>

#include "base/fail.h"
#include "formats/formats.h"

namespace isobit {
namespace {

std::string foreign_type_name(uint32_t id) {
  static const std::map<uint32_t, std::string> names = {
      {9, "Q8_1"},    {10, "Q2_K"},    {11, "Q3_K"},  {15, "Q8_K"},   {16, "IQ2_XXS"},
      {17, "IQ2_XS"}, {18, "IQ3_XXS"}, {19, "IQ1_S"}, {20, "IQ4_NL"}, {21, "IQ3_S"},
      {22, "IQ2_S"},  {23, "IQ4_XS"},  {24, "I8"},    {25, "I16"},    {26, "I32"},
      {27, "I64"},    {28, "F64"},     {29, "IQ1_M"}, {34, "TQ1_0"},  {35, "TQ2_0"},
      {39, "MXFP4"},  {40, "NVFP4"}};
  const auto found = names.find(id);
  return found == names.end() ? concat("with id ", id) : found->second;
}

}  // namespace

std::span<const TypeInfo> all_types() {
  static const std::vector<TypeInfo> types = [] {
    std::vector<TypeInfo> list;
    AllFormats::for_each([&](auto format) {
      list.push_back(
          {format.kType, format.kName, format.kWeights, format.kBytes, format.kQuantized});
    });
    return list;
  }();
  return types;
}

const TypeInfo& type_info(TensorType type) {
  const auto types = all_types();
  return *std::find_if(types.begin(), types.end(), [&](auto& info) { return info.type == type; });
}

TensorType tensor_type_from_id(uint32_t id) {
  for (const TypeInfo& info : all_types()) {
    if (static_cast<uint32_t>(info.type) == id) return info.type;
  }
  std::vector<std::string_view> known;
  for (const TypeInfo& info : all_types()) known.push_back(info.name);
  fail("the format ", foreign_type_name(id), " is not supported (known: ", join(known), ")");
}

size_t row_bytes(TensorType type, int64_t columns) {
  const TypeInfo& info = type_info(type);
  return static_cast<size_t>(columns / info.block_weights) * info.block_bytes;
}

void decode_row(TensorType type, const uint8_t* row, std::span<float> weights) {
  visit_format(type, [&]<class Format>(Format) {
    for (size_t at = 0; at < weights.size(); at += Format::kWeights, row += Format::kBytes) {
      if constexpr (Format::kQuantized) {
        typename Format::Fields fields{};
        unpack_block<Format>(row, fields);
        for (int i = 0; i < Format::kWeights; ++i) {
          weights[at + i] = decode_weight<Format>(fields, i);
        }
      } else {
        weights[at] = Format::load(row);
      }
    }
  });
}

}  // namespace isobit
