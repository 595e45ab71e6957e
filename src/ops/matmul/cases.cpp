// Every weight format. Sizes sit on both sides of every tile and slice.

#include <algorithm>
#include <map>

#include "backends/op_suite/op_case.h"
#include "base/fail.h"
#include "formats/long_rows.h"
#include "numerics/long_sums.h"

namespace isobit::op_suite {
namespace {

// The last rows get the largest and smallest codes and sub-scales, and bytes at random, which make
// subnormal, infinite and NaN scales.
std::vector<uint8_t> extreme_weights(Random& random, TensorType type, int rows, int columns) {
  std::vector<uint8_t> bytes = random_weights(random, type, rows, columns);
  if (rows < 15) return bytes;
  const size_t stride = row_bytes(type, columns);
  // Their sums are bounded only for codes that the encoder made.
  if (has_long_rows(type)) {
    constexpr size_t kAwkwardRows = 12;
    const std::vector<float> awkward = awkward_rows(random, kAwkwardRows, columns, rows > 100);
    for (size_t i = 0; i < kAwkwardRows; ++i) {
      encode_long_row(type, std::span(awkward).subspan(i * columns, columns),
                      &bytes[(rows - 1 - i) * stride]);
    }
    return bytes;
  }
  const size_t block_bytes = type_info(type).block_bytes;
  const std::vector<uint8_t> kept = scale_bits(type, columns);
  // Before and from byte 192, where Q6_K's sub-scales start.
  const std::pair<int, int> fills[] = {{0, 0x80},    {0, 0x7f},    {0xff, 0xff}, {0xff, 0x80},
                                       {0x80, 0x80}, {0x7f, 0x7f}, {0x77, 0x77}};
  uint8_t* row = bytes.data() + bytes.size() - stride;
  std::generate_n(row, stride, [&] { return static_cast<uint8_t>(random()); });
  for (const auto& fill : fills) {
    row -= stride;
    for (size_t i = 0; i < stride; ++i) {
      row[i] = (row[i] & kept[i]) | ((i % block_bytes < 192 ? fill.first : fill.second) & ~kept[i]);
    }
  }
  return bytes;
}

OpCase matmul_case(const TypeInfo& type, int rows, int columns, ActivationWidth width,
                   std::initializer_list<int> steps) {
  OpCase c(
      concat("matmul, ", type.name, " ", rows, "x", columns, ", act ", static_cast<int>(width)),
      rows + columns);
  c.function.activations = width;
  const int tokens = set_steps(c, steps);
  const Weight weight =
      c.add_weight(type.type, rows, columns, extreme_weights(c.random, type.type, rows, columns));
  const Value x = c.add_input(columns, awkward_rows(c.random, tokens, columns));
  c.graph = c.builder.finish({c.builder.matmul(weight, x)});
  return c;
}

// Row r has the scale 2^(r - 128), so products run from subnormal to infinite.
OpCase every_exponent_case(ActivationWidth width) {
  constexpr int kColumns = 96;
  OpCase c(concat("matmul, MXFP4 with every exponent, act ", static_cast<int>(width)));
  c.function.activations = width;
  const int tokens = set_steps(c, {1, 3, 40});
  std::vector<uint8_t> bytes = random_weights(c.random, TensorType::mxfp4, 256, kColumns);
  for (size_t at = 0; at < bytes.size(); at += type_info(TensorType::mxfp4).block_bytes) {
    bytes[at] = at / row_bytes(TensorType::mxfp4, kColumns);
  }
  const Weight weight = c.add_weight(TensorType::mxfp4, 256, kColumns, std::move(bytes));
  const Value x = c.add_input(kColumns, awkward_rows(c.random, tokens, kColumns));
  c.graph = c.builder.finish({c.builder.matmul(weight, x)});
  return c;
}

// Rows whose sums with themselves are as large as they can be, each followed by its opposite.
std::vector<float> rows_at_the_bounds() {
  float (*const patterns[])(int) = {
      // Rotated, every code is 127.
      [](int i) { return i % kLongBlock == 0 ? 1.0f : 0.0f; },
      // For q16 every block is at its norm: with two codes, and with codes that all round up.
      [](int i) { return i % kLongBlock < 2 ? 1.0f : 0.0f; },
      [](int i) { return i % kLongBlock == 0 ? 4109.51f : 4065.51f; },
      // The first block sets q16's scale to 1, and the others' codes have the low byte -128.
      [](int i) { return i < kLongBlock ? 4065.864f : 3968.0f; }};
  std::vector<float> rows;
  for (const auto pattern : patterns) {
    for (const float sign : {1.0f, -1.0f}) {
      for (int i = 0; i < kLongestRow; ++i) rows.push_back(sign * pattern(i));
    }
  }
  return rows;
}

OpCase longest_row_case(TensorType type) {
  OpCase c(concat("matmul, ", type_info(type).name, " at the bounds of its sums"));
  const std::vector<float> rows = rows_at_the_bounds();
  const int count = static_cast<int>(rows.size() / kLongestRow);
  const size_t stride = row_bytes(type, kLongestRow);
  std::vector<uint8_t> bytes(count * stride);
  for (size_t i = 0; i < static_cast<size_t>(count); ++i)
    encode_long_row(type, std::span(rows).subspan(i * kLongestRow, kLongestRow),
                    &bytes[i * stride]);
  const Weight weight = c.add_weight(type, count, kLongestRow, std::move(bytes));
  set_steps(c, {1, count - 1, count});
  std::vector<float> tokens = rows;
  tokens.insert(tokens.end(), rows.begin(), rows.end());
  c.graph =
      c.builder.finish({c.builder.matmul(weight, c.add_input(kLongestRow, std::move(tokens)))});
  return c;
}

// A GPU runs these side by side, and the sum must wait for all of them.
OpCase siblings_case(ActivationWidth width) {
  constexpr int kRows = 32;
  constexpr int kColumns = 512;
  OpCase c(concat("matmul, three formats of one input, act ", static_cast<int>(width)));
  c.function.activations = width;
  const int tokens = set_steps(c, {1, 5, 9, 200});
  const Value x = c.add_input(kColumns, awkward_rows(c.random, tokens, kColumns));
  std::vector<Value> products;
  for (const TensorType type : {TensorType::q4_k, TensorType::q6_k, TensorType::q8_0}) {
    const Weight weight =
        c.add_weight(type, kRows, kColumns, random_weights(c.random, type, kRows, kColumns));
    products.push_back(c.builder.matmul(weight, x));
  }
  c.graph = c.builder.finish({c.builder.add(c.builder.add(products[0], products[1]), products[2])});
  return c;
}

// Keys, queries and values: one call on a GPU, which may give the largest a kernel of its own.
OpCase parts_case(std::initializer_list<int> rows, int columns, std::initializer_list<int> steps) {
  constexpr TensorType kType = TensorType::q8_0;
  OpCase c(concat("matmul, three parts with biases, Q8_0 ", std::max(rows), "x", columns));
  const int tokens = set_steps(c, steps);
  const Value x = c.add_input(columns, awkward_rows(c.random, tokens, columns));
  std::vector<Value> products;
  for (const int each : rows) {
    const Weight weight =
        c.add_weight(kType, each, columns, random_weights(c.random, kType, each, columns));
    products.push_back(c.builder.matmul(weight, x, random_floats(c.random, each)));
  }
  c.graph = c.builder.finish(products);
  return c;
}

// A GPU may activate and quantize in the kernel of the first two matmuls.
OpCase gated_case(TensorType type, int rows, ActivationWidth width,
                  std::initializer_list<int> steps = {1, 3, 11, 19}) {
  constexpr int kColumns = 512;
  constexpr int kOutputs = 17;
  OpCase c(concat("matmul, gated, ", type_info(type).name, " ", rows, "x", kColumns, ", act ",
                  static_cast<int>(width)));
  c.function.activations = width;
  const int tokens = set_steps(c, steps);
  const Value x = c.add_input(kColumns, awkward_rows(c.random, tokens, kColumns));
  const auto multiply = [&](TensorType format, int outputs, int inputs, Value input) {
    return c.builder.matmul(
        c.add_weight(format, outputs, inputs, random_weights(c.random, format, outputs, inputs)),
        input);
  };
  const Value gate = multiply(type, rows, kColumns, x);
  const Value up = multiply(type, rows, kColumns, x);
  const Value hidden = c.builder.activate(Activation::silu, gate, up);
  c.graph = c.builder.finish({multiply(TensorType::q8_0, kOutputs, rows, hidden)});
  return c;
}

OpCase embed_case(const TypeInfo& type, bool tied) {
  OpCase c(concat("embed, ", type.name, tied ? ", tied" : ""));
  set_steps(c, {1, 40});
  const int columns = type.quantized && type.block_weights <= kGroupSize ? 544 : 512;
  const Weight table =
      c.add_weight(type.type, 37, columns, extreme_weights(c.random, type.type, 37, columns));
  std::vector<Value> outputs = {c.builder.embed(table)};
  if (tied) outputs.push_back(c.builder.matmul(table, outputs[0]));
  c.graph = c.builder.finish(outputs);
  return c;
}

}  // namespace

void for_each_matmul_case(const CaseVisitor& visit) {
  using Shapes = std::vector<std::pair<int, int>>;
  const std::map<int, Shapes> shapes_by_block = {
      {1, {{1, 1}, {17, 33}, {15, 257}, {33, 2049}, {130, 576}}},
      {32, {{1, 32}, {17, 96}, {15, 288}, {33, 2080}, {130, 576}, {16, 4128}}},
      {256, {{1, 256}, {17, 768}, {33, 2304}, {130, 512}, {16, 4352}}}};
  for (const TypeInfo& type : all_runnable_types()) {
    for (const auto& [rows, columns] : shapes_by_block.at(type.block_weights)) {
      for (const auto width : {ActivationWidth::int8, ActivationWidth::int16}) {
        visit(rows == 130
                  ? matmul_case(type, rows, columns, width, {1, 8, 9, 16, 17, 33, 64, 131})
                  : matmul_case(type, rows, columns, width, {1, 2, 3, 4, 5, 6, 7, 8, 9, 10, 23}));
      }
    }
  }
  for (const auto width : {ActivationWidth::int8, ActivationWidth::int16}) {
    visit(every_exponent_case(width));
    visit(siblings_case(width));
    for (const int rows : {96, 512}) visit(gated_case(TensorType::q4_k, rows, width));
  }
  visit(parts_case({18, 67, 36}, 544, {3, 40}));
}

// Enough rows to fill a GPU, which then walks the slices in turn instead of splitting them.
void for_each_tall_matmul_case(const CaseVisitor& visit) {
  for (const TypeInfo& type : all_runnable_types()) {
    for (const auto width : {ActivationWidth::int8, ActivationWidth::int16}) {
      if (!type.quantized && width == ActivationWidth::int16) continue;
      visit(matmul_case(type, 5700, 768, width, {width == ActivationWidth::int8 ? 129 : 65}));
    }
    if (type.quantized) continue;
    visit(matmul_case(type, 1001, 531, ActivationWidth::int8, {40, 200}));
    visit(matmul_case(type, 13001, 262, ActivationWidth::int8, {260}));
  }
  for (const TensorType type :
       {TensorType::q8_0, TensorType::q4_k, TensorType::q6_k, TensorType::iq4_nl}) {
    visit(gated_case(type, 8480, ActivationWidth::int8));
  }
  // Two teams gate a block of columns each, and then half of one each.
  visit(gated_case(TensorType::q4_k, 2848, ActivationWidth::int8, {141, 171}));
  visit(parts_case({1024, 4096, 1022}, 64, {512}));
  // A block of the kernel for one team has every step, and a last turn is split between two.
  visit(matmul_case(type_info(TensorType::q4_k), 17000, 512, ActivationWidth::int8, {7, 20, 67}));
}

// Rows as long as a real model's, for which a GPU's kernels take the most shared memory, at every
// size of step up to where the prefill kernel takes over.
void for_each_long_matmul_case(const CaseVisitor& visit) {
  for (const TypeInfo& type : all_runnable_types()) {
    for (const auto width : {ActivationWidth::int8, ActivationWidth::int16}) {
      for (const int columns : {2048, 4096, 14336}) {
        visit(matmul_case(type, 17, columns, width,
                          {1, 2, 3, 4, 5, 6, 7, 8, 9, 10, 11, 12, 13, 14, 15, 16, 17}));
      }
    }
  }
}

void for_each_long_sum_case(const CaseVisitor& visit) {
  constexpr auto kWidth = ActivationWidth::int8;
  for (const TensorType each : kLongRowTypes) {
    const TypeInfo& type = type_info(each);
    for (const auto& [rows, columns] :
         {std::pair{1, 1}, {17, 33}, {15, 257}, {33, 2080}, {16, 4096}, {17, 14336}}) {
      visit(matmul_case(type, rows, columns, kWidth, {1, 2, 3, 4, 5, 7, 8, 9, 16, 17, 23}));
    }
    visit(matmul_case(type, 130, 576, kWidth, {1, 8, 9, 16, 17, 33, 64, 131, 300}));
    for (const bool tied : {false, true}) visit(embed_case(type, tied));
    visit(longest_row_case(each));
  }
  for_each_long_neighbour_case(visit);
}

void for_each_tall_long_sum_case(const CaseVisitor& visit) {
  for (const TensorType type : kLongRowTypes) {
    visit(matmul_case(type_info(type), 5700, 768, ActivationWidth::int8, {1, 12, 40, 129, 700}));
    visit(matmul_case(type_info(type), 1000, 4352, ActivationWidth::int8, {1, 30, 256}));
  }
}

void for_each_embed_case(const CaseVisitor& visit) {
  for (const TypeInfo& type : all_runnable_types()) {
    for (const bool tied : {false, true}) visit(embed_case(type, tied));
  }
}

void for_each_embed_index_case(const CaseVisitor& visit) {
  for (const auto by : {op::Embed::By::position, op::Embed::By::segment}) {
    OpCase c("embed by position or segment");
    set_steps(c, {1, 19});
    const Weight table =
        c.add_weight(TensorType::f32, 20, 40, random_weights(c.random, TensorType::f32, 20, 40));
    c.graph = c.builder.finish({c.builder.embed(table, by)});
    visit(std::move(c));
  }
}

}  // namespace isobit::op_suite
