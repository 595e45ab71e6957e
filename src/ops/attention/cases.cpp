// Sizes sit on both sides of every tile and span.

#include "backends/op_suite/op_case.h"
#include "base/fail.h"

namespace isobit::op_suite {
namespace {

struct AttentionShape {
  int heads;
  int kv_heads;
  int head_size;
  int window;
  bool sinks = false;
  bool bidirectional = false;
  KvWidth keys = KvWidth::int16;
  KvWidth values = KvWidth::int16;
  // As in a layer that is not the last: heads are normalized and rotated, all rows attend, and a
  // matmul follows if the width allows one.
  std::optional<RopePairing> in_layer = std::nullopt;
  bool rotates_all = false;  // or else three quarters of a head
};

enum class AttentionInputs { ordinary, awkward, poisoned };

Graph attend_in_layer(OpCase& c, const AttentionShape& shape, RopePairing pairing, Value keys,
                      Value values, Value queries, const std::vector<float>& sinks) {
  GraphBuilder& g = c.builder;
  const int size = shape.head_size;
  RopeTable rope = {pairing};
  for (int pair = 0; pair < (shape.rotates_all ? size / 2 : size * 3 / 8); ++pair)
    rope.turns.push_back(0.137 / (pair + 1));
  const int table = g.add_rope_table(rope);
  const auto rotated = [&](Value heads) {
    return g.rope(g.rms_norm(heads, random_floats(c.random, size), 1e-6f), table, size);
  };
  const int cache = g.store_kv(rotated(keys), values, size, shape.window);
  const Value attended = g.attend(rotated(queries), cache, 0.125f, sinks);
  Value out = attended;
  if (const int width = shape.heads * size; width % kGroupSize == 0) {
    constexpr TensorType kType = TensorType::q8_0;
    out = g.matmul(c.add_weight(kType, 16, width, random_weights(c.random, kType, 16, width)), out);
  }
  g.store_kv(out, out, 2);
  return g.finish({attended, out});
}

OpCase attention_case(const AttentionShape& shape, AttentionInputs kind,
                      std::vector<std::vector<Run>> steps) {
  OpCase c(concat("attention, ", shape.heads, "/", shape.kv_heads, " heads of ", shape.head_size,
                  ", window ", shape.window, ", inputs ", static_cast<int>(kind),
                  shape.sinks ? ", sinks" : "", shape.bidirectional ? ", bidirectional" : "",
                  ", widths ", static_cast<int>(shape.keys), static_cast<int>(shape.values),
                  shape.in_layer ? ", in a layer" : "", shape.rotates_all ? ", all rotated" : ""));
  c.function.keys = shape.keys;
  c.function.values = shape.values;
  if (shape.bidirectional) c.builder.set_bidirectional();
  c.steps = std::move(steps);
  int rows = 0;
  for (const auto& step : c.steps) {
    for (const Run& run : step) rows += run.count;
  }
  const auto input = [&](int heads) {
    std::vector<float> values =
        kind == AttentionInputs::ordinary
            ? random_floats(c.random, static_cast<size_t>(rows) * heads * shape.head_size, 2)
            : awkward_rows(c.random, rows * heads, shape.head_size, false);
    if (kind == AttentionInputs::poisoned) {
      for (const float poison : {quiet_nan(), infinity(), 3e38f}) {
        values[c.random() % values.size()] = poison;
      }
    }
    return c.add_input(heads * shape.head_size, std::move(values));
  };
  const Value keys = input(shape.kv_heads);
  const Value values = input(shape.kv_heads);
  const std::vector<float> sinks = random_floats(c.random, shape.sinks ? shape.heads : 0, 9);
  if (shape.in_layer) {
    c.graph = attend_in_layer(c, shape, *shape.in_layer, keys, values, input(shape.heads), sinks);
    return c;
  }
  const int cache = c.builder.store_kv(keys, values, shape.head_size, shape.window);
  c.graph = c.builder.finish({c.builder.attend(input(shape.heads), cache, 0.125f, sinks)});
  return c;
}

// A few keys with no value outweigh the rest by about 2^60, and those have tiny values. So weights
// and the factors that fold them are subnormal. The short runs are deep, and a GPU takes their
// spans side by side.
OpCase faint_values_case() {
  constexpr int kSize = 64;
  OpCase c = attention_case({2, 1, kSize, 0}, AttentionInputs::ordinary,
                            {{{0, 2100, 70}}, {{0, 20}}, {{0, 1}}, {{1, 100, 9}}, {{1, 1}}});
  c.name += ", faint";
  std::vector<float>& keys = c.inputs[0];
  std::vector<float>& values = c.inputs[1];
  for (size_t i = 0; i < keys.size(); ++i) {
    const bool is_heavy = i / kSize % 1000 == 130;
    keys[i] = is_heavy ? 5 : keys[i] / 8;
    values[i] *= is_heavy ? 0 : 0x1p-60f;
  }
  for (float& query : c.inputs[2]) query = 1 + query / 4;
  return c;
}

// A GPU stores a lone row's key while it attends, and takes a shallow row whole.
void for_each_layer_case(const CaseVisitor& visit) {
  const std::vector<Run> lone = {{0, 1}, {1, 1}, {2, 1}};
  const std::vector<std::vector<Run>> steps = {{{0, 1}}, {{0, 125}, {1, 14}},   lone, lone, lone,
                                               {{1, 3}}, {{0, 126, 9}, {2, 1}}, lone, lone, lone};
  constexpr KvWidth kWide = KvWidth::int16;
  constexpr KvWidth kNarrow = KvWidth::int8;
  const AttentionShape shapes[] = {
      {8, 1, 128, 0, false, false, kWide, kWide, RopePairing::halves},
      {6, 2, 64, 100, true, false, kWide, kNarrow, RopePairing::adjacent},
      {9, 1, 18, 0, false, false, kNarrow, kWide, RopePairing::halves},
      {2, 1, 96, 0, false, false, kWide, kWide, RopePairing::adjacent},
      {1, 1, 320, 0, false, false, kWide, kWide, RopePairing::halves}};
  for (const AttentionShape& shape : shapes) {
    visit(attention_case(shape, AttentionInputs::ordinary, steps));
    visit(attention_case(shape, AttentionInputs::poisoned, steps));
  }
  for (const AttentionShape& shape :
       {AttentionShape{8, 1, 128, 0, false, false, kWide, kWide, RopePairing::halves, true},
        {3, 1, 64, 0, false, false, kWide, kWide, RopePairing::adjacent, true}}) {
    visit(attention_case(shape, AttentionInputs::awkward, steps));
  }
  // More rows than a card takes at once.
  std::vector<Run> many(70);
  for (SequenceId sequence = 0; sequence < std::ssize(many); ++sequence)
    many[sequence] = {sequence, 1};
  visit(attention_case({24, 8, 128, 0, false, false, kWide, kWide, RopePairing::halves, true},
                       AttentionInputs::ordinary, {{{3, 127}}, many, many}));
  visit(attention_case({6, 2, 256, 100, true, false, kNarrow, kNarrow, RopePairing::halves},
                       AttentionInputs::ordinary, {{{3, 140, 9}, {4, 230, 9}}, many}));
  visit(attention_case({8, 8, 16, 0, false, false, kWide, kWide, RopePairing::halves},
                       AttentionInputs::ordinary, {many, many, {{3, 260}}, many}));
}

}  // namespace

void for_each_rope_case(const CaseVisitor& visit) {
  for (const auto pairing : {RopePairing::adjacent, RopePairing::halves}) {
    for (const auto& [head_size, pairs] :
         {std::pair{2, 1}, {64, 32}, {128, 48}, {70, 17}, {256, 32}, {300, 150}, {512, 256}}) {
      OpCase c(concat("rope, ", pairs, " pairs of ", head_size));
      c.steps = {{{0, 30}, {1, 9, 2, true}}, {{1, 1, 1, true}}};
      RopeTable table = {pairing, {}, {}, {1.19f, 0.1f, 7}};
      for (int pair = 0; pair < pairs; ++pair) {
        table.turns.push_back(uniform(c.random, 0, 0.2f));
        table.long_turns.push_back(uniform(c.random, 0, 1e4f));
      }
      const Value x = c.add_input(3 * head_size, awkward_rows(c.random, 40, 3 * head_size));
      GraphBuilder& g = c.builder;
      const int rope = g.add_rope_table(table);
      const std::vector<float> gain = random_floats(c.random, head_size);
      const Value normed = g.rms_norm(x, gain, 1e-6f);
      c.graph = g.finish({normed, g.rope(normed, rope, head_size), g.rope(x, rope, head_size),
                          g.rms_norm(x, gain, 1), g.columns(x, 1, head_size - 1, head_size)});
      visit(std::move(c));
    }
  }
}

void for_each_attention_case(const CaseVisitor& visit) {
  const std::vector<std::vector<Run>> mixed = {
      {{0, 1}},         {{0, 126}, {1, 17}},     {{0, 1}, {1, 1}},
      {{0, 1}, {2, 3}}, {{1, 130, 7}, {0, 140}}, {{2, 1}, {1, 1}, {0, 1}}};
  const AttentionShape shapes[] = {{1, 1, 2, 0},
                                   {9, 3, 64, 0},
                                   {4, 1, 128, 0},
                                   {2, 2, 96, 0},
                                   {14, 2, 18, 0},
                                   {50, 1, 16, 0},
                                   {2, 1, 256, 0},
                                   {1, 1, 512, 0},
                                   {4, 2, 64, 1},
                                   {6, 2, 80, 37},
                                   {4, 1, 128, 130},
                                   {3, 1, 300, 0},
                                   {8, 1, 64, 128, true},
                                   {4, 2, 128, 0, false, false, KvWidth::int8},
                                   {3, 1, 18, 0, false, false, KvWidth::int16, KvWidth::int8},
                                   {2, 1, 256, 0, true, false, KvWidth::int8, KvWidth::int8}};
  for (const AttentionShape& shape : shapes) {
    for (const auto kind :
         {AttentionInputs::ordinary, AttentionInputs::awkward, AttentionInputs::poisoned}) {
      visit(attention_case(shape, kind, mixed));
    }
  }
  for (const auto kind : {AttentionInputs::ordinary, AttentionInputs::poisoned}) {
    visit(attention_case({3, 3, 32, 0, false, true}, kind,
                         {{{0, 1}}, {{1, 5}, {2, 130}}, {{3, 1100, 500}, {4, 70, 2}}}));
  }
  for_each_layer_case(visit);
  const std::vector<std::vector<Run>> deep = {
      {{0, 1000, 100}},         {{0, 23}}, {{0, 1}},        {{0, 1}},
      {{0, 1000, 333}, {1, 1}}, {{0, 60}}, {{1, 1}, {0, 1}}};
  for (const AttentionShape& shape : {AttentionShape{4, 1, 128, 0},
                                      {6, 2, 64, 0},
                                      {2, 1, 64, 1030},
                                      {2, 1, 16, 50, true},
                                      {2, 1, 200, 0, true, false, KvWidth::int8, KvWidth::int8}}) {
    visit(attention_case(shape, AttentionInputs::ordinary, deep));
    visit(attention_case(shape, AttentionInputs::awkward, deep));
  }
  visit(faint_values_case());
  // More spans than a GPU's block folds at once.
  visit(attention_case({2, 1, 40, 0}, AttentionInputs::ordinary, {{{0, 34000, 34000}}, {{0, 1}}}));
  // More tasks than a card has blocks, though the rows are few.
  visit(attention_case({136, 136, 64, 0}, AttentionInputs::ordinary, {{{0, 9}}}));
}

}  // namespace isobit::op_suite
