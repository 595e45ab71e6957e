#include "ops/matmul/reference.h"

#include <algorithm>

#include "backends/reference/operands.h"
#include "base/arithmetic.h"
#include "formats/formats.h"
#include "formats/long_rows.h"
#include "graph/input_encoding.h"
#include "numerics/long_sums.h"

namespace isobit::op {
namespace {

struct ActivationGroup {
  int16_t codes[kGroupSize];
  float scale;
  float scaled_sum;
};

struct WeightGroup {
  int16_t codes[kGroupSize];        // times their sub-scale, if it is per 16
  int16_t sub_offsets[kGroupSize];  // if they are per 16
  float scale;
  float offset;
};

// step(acc, i) adds term i to a slice's accumulator. A term covers `term_size` weights.
template <class Step>
float sum_in_slices(int columns, int term_size, const Step& step) {
  float total = 0;
  for (int start = 0; start < columns; start += slice_length(columns)) {
    const int end = std::min(columns, start + slice_length(columns));
    float acc = 0;
    for (int term = start / term_size; term < end / term_size; ++term) acc = step(acc, term);
    total += acc;
  }
  return total;
}

ActivationGroup quantize_group(const float* x, float bound) {
  ActivationGroup group{};
  group.scale = quantize_by_largest(x, kGroupSize, bound, group.codes);
  int sum = 0;
  for (const int code : group.codes) sum += code;
  group.scaled_sum = group.scale * static_cast<float>(sum);
  return group;
}

template <class Format>
void unpack_row(const uint8_t* row, std::span<WeightGroup> groups) {
  static_assert(int64_t{16} * code_bounds<Format>().term * 32639 <= INT32_MAX, "see exact_dot");
  typename Format::Fields fields{};
  for (size_t index = 0; index < groups.size(); ++index) {
    const int group = static_cast<int>(index % Format::kGroups);
    if (group == 0) {
      unpack_block<Format>(row, index / Format::kGroups, fields);
      look_up_entries<Format>(fields);
    }
    for (int i = 0; i < kGroupSize; ++i) {
      const int at = group * kGroupSize + i;
      const int sub_scale =
          Format::kSubScales == SubScales::per_16 ? fields.sub_scales[at / 16] : 1;
      groups[index].codes[i] = code_of<Format>(fields.stored[at]) * sub_scale;
      if constexpr (kHasHalfOffsets<Format>)
        groups[index].sub_offsets[i] = int{fields.sub_offsets[at / 16]};
    }
    groups[index].scale = group_scale<Format>(fields, group);
    groups[index].offset = group_offset<Format>(fields, group);
  }
}

// With sub-scales and 16-bit activations, 32 products can pass 2^31; 16 cannot.
int64_t exact_dot(const int16_t* a, const int16_t* b) {
  int32_t first = 0;
  int32_t second = 0;
  for (int i = 0; i < 16; ++i) first += a[i] * b[i];
  for (int i = 16; i < 32; ++i) second += a[i] * b[i];
  return int64_t{first} + second;
}

enum class Offsets { none, per_32, per_16 };

float add_group(float acc, const WeightGroup& w, const ActivationGroup& x, Offsets offsets) {
  acc = fused(static_cast<float>(exact_dot(w.codes, x.codes)) * w.scale, x.scale, acc);
  if (offsets == Offsets::none) return acc;
  if (offsets == Offsets::per_32) return fused(w.offset, x.scaled_sum, acc);
  return fused(static_cast<float>(exact_dot(w.sub_offsets, x.codes)) * w.offset, x.scale, acc);
}

void matmul_by_groups(const Weight& weight, float bound, const float* x, int tokens, float* y) {
  void (*unpack)(const uint8_t*, std::span<WeightGroup>) = nullptr;
  Offsets offsets = Offsets::none;
  visit_format(weight.type, [&]<class Format>(Format) {
    if constexpr (Format::kQuantized) {
      unpack = unpack_row<Format>;
      if (Format::kHasOffset) offsets = kHasHalfOffsets<Format> ? Offsets::per_16 : Offsets::per_32;
    }
  });
  const size_t groups = weight.columns / kGroupSize;
  std::vector<ActivationGroup> activations(tokens * groups);
  for (size_t i = 0; i < activations.size(); ++i) {
    activations[i] = quantize_group(x + i * kGroupSize, bound);
  }
  std::vector<WeightGroup> row_groups(groups);
  for (int row = 0; row < weight.rows; ++row) {
    unpack(weight.row(row), row_groups);
    for (size_t token = 0; token < static_cast<size_t>(tokens); ++token) {
      y[token * weight.rows + row] =
          sum_in_slices(weight.columns, kGroupSize, [&](float acc, int g) {
            return add_group(acc, row_groups[g], activations[token * groups + g], offsets);
          });
    }
  }
}

template <class Code>
void matmul_by_long_sums(const Weight& weight, const float* x, int tokens, float* y) {
  const int count = round_up(weight.columns, kLongBlock);
  std::vector<Code> codes(count);
  for (size_t token = 0; token < static_cast<size_t>(tokens); ++token) {
    std::vector<float> padded(count);
    std::copy_n(x + token * weight.columns, weight.columns, padded.begin());
    const float scale = quantize_long_row(padded.data(), count, codes.data());
    for (int row = 0; row < weight.rows; ++row) {
      const auto* weights = reinterpret_cast<const Code*>(weight.row(row) + kLongRowScaleBytes);
      int64_t sum = 0;
      for (int i = 0; i < count; ++i) sum += int64_t{weights[i]} * codes[i];
      y[token * weight.rows + row] = scale_long_sum(
          static_cast<float>(sum), float_from_bits(load_u32(weight.row(row))), scale);
    }
  }
}

void float_matmul(const Weight& weight, const float* x, int tokens, float* y) {
  std::vector<float> weights(weight.columns);
  for (int row = 0; row < weight.rows; ++row) {
    decode_row(weight.type, weight.row(row), weights);
    for (size_t token = 0; token < static_cast<size_t>(tokens); ++token) {
      y[token * weight.rows + row] = sum_in_slices(weight.columns, 1, [&](float acc, int i) {
        return fused(weights[i], x[token * weight.columns + i], acc);
      });
    }
  }
}

}  // namespace

void reference_matmul(const Weight& weight, const FunctionOptions& function, const float* x,
                      int tokens, float* y) {
  switch (const InputEncoding encoding = input_encoding(weight.type, function)) {
    case InputEncoding::floats:
      return float_matmul(weight, x, tokens, y);
    case InputEncoding::int8_groups:
    case InputEncoding::int16_groups:
      return matmul_by_groups(weight, code_bound(encoding), x, tokens, y);
    case InputEncoding::r8_row:
      return matmul_by_long_sums<int8_t>(weight, x, tokens, y);
    case InputEncoding::q16_row:
      return matmul_by_long_sums<int16_t>(weight, x, tokens, y);
  }
}

void Embed::reference(const Operands& x) const {
  const Weight& table = x.graph.weights[weight];
  decode_row(table.type, table.row(x.row.index_for(by)), x.out);
}

// All rows at once, so that the weights are unpacked once.
void MatMul::reference(const Operands& x) const {
  if (x.index == 0) {
    reference_matmul(x.graph.weights[weight], x.function, x.in[0].data(),
                     x.batch.count(x.node.rows), x.out.data());
  }
  for (size_t i = 0; i < x.node.bias.size(); ++i) x.out[i] += x.node.bias[i];
}

}  // namespace isobit::op
