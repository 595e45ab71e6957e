#include "weights/weight_types.h"

#include <gtest/gtest.h>

#include "base/fail.h"
#include "graph/builder.h"
#include "numerics/long_sums.h"

namespace isobit {
namespace {

using enum TensorType;

constexpr int kWidth = 64;
constexpr int kVocabulary = 96;

// A table, a layer's matrices of these types and heights, and the output.
Graph graph_of(TensorType tables, std::initializer_list<std::pair<TensorType, int>> matrices) {
  GraphBuilder builder;
  const Value x = builder.embed({"table", tables, kVocabulary, kWidth});
  std::vector<Value> outputs;
  builder.set_layer(0);
  for (const auto& [type, rows] : matrices)
    outputs.push_back(builder.matmul({concat("matrix ", outputs.size()), type, rows, kWidth}, x));
  builder.set_layer(-1);
  outputs.push_back(builder.matmul({"output", tables, kVocabulary, kWidth}, x));
  return builder.finish(outputs);
}

std::vector<TensorType> types_of(Graph graph, const FunctionOptions& function) {
  choose_weight_types(graph, function, kVocabulary);
  std::vector<TensorType> types;
  types.reserve(graph.weights.size());
  for (const Weight& weight : graph.weights) types.push_back(weight.type);
  return types;
}

TEST(WeightTypes, LongRowsTakeTheOutputButNoTableThatIsOnlyLookedUp) {
  const Graph floats = graph_of(bf16, {{bf16, 64}, {q8_0, 64}});
  EXPECT_EQ(types_of(floats, {}), std::vector({bf16, q16, q8_0, q16}));
  EXPECT_EQ(types_of(floats, {.requant = "r8"}), std::vector({q8_0, r8, r8, r8}));
  EXPECT_EQ(types_of(floats, {.requant = "none"}), std::vector({bf16, bf16, q8_0, bf16}));
  EXPECT_EQ(types_of(floats, {.embedding = "f16"}), std::vector({f16, q16, q8_0, f16}));
  EXPECT_EQ(types_of(graph_of(q4_0, {{q4_0, 64}}), {.requant = "r8"}), std::vector({q4_0, r8, r8}));
}

TEST(WeightTypes, AFloatFileHasASixteenthOfItsProductsInFloats) {
  const auto default_with = [](int float_rows) {
    const Graph graph = graph_of(q8_0, {{q8_0, 15 * 16 - kVocabulary}, {f32, float_rows}});
    return with_default_requant(graph, {}, kVocabulary).requant;
  };
  EXPECT_EQ(default_with(16), "q16");
  EXPECT_EQ(default_with(15), "");
}

TEST(WeightTypes, ARowWhoseSumCouldOverflowKeepsItsType) {
  for (const int columns : {kLongestRow, kLongestRow + 1}) {
    GraphBuilder builder;
    const Value x = builder.input(columns);
    builder.set_layer(0);
    const Graph graph = builder.finish({builder.matmul({"matrix", f16, 1, columns}, x)});
    EXPECT_EQ(types_of(graph, {.requant = "r8"})[0], columns == kLongestRow ? r8 : f16);
  }
}

}  // namespace
}  // namespace isobit
