#include <cmath>

#include "backends/op_suite/op_case.h"
#include "base/fail.h"
#include "formats/long_rows.h"

namespace isobit::op_suite {
namespace {

struct ExpertShape {
  int experts;
  int chosen;
  int width;
  int hidden;
};

// How a model's gates and ups are stored.
enum class Gates { apart, halves, interleaved };

struct ExpertVariant {
  bool biased = false;
  Gates gates = Gates::apart;
  Activation activation = Activation::silu;
  bool taps = false;    // whether every node is an output
  int most_rows = 13;   // in a step, unless the experts are narrow
  bool normed = false;  // whether a residual and a norm follow
};

// The steps sit on both sides of where a GPU starts to group rows by expert, and to pad the groups.
OpCase experts_case(TensorType type, ActivationWidth activations, const ExpertShape& shape,
                    const ExpertVariant& variant) {
  OpCase c(concat("experts, ", type_info(type).name, ", ", shape.chosen, " of ", shape.experts,
                  ", width ", shape.width, ", act ", static_cast<int>(activations), ", gates ",
                  static_cast<int>(variant.gates)));
  c.function.activations = activations;
  const int tokens = shape.hidden == 32 ? set_steps(c, {1, 2, 7, 16, 30, 150})
                                        : set_steps(c, {1, 3, variant.most_rows});
  GraphBuilder& g = c.builder;
  std::vector<Value> nodes;
  const auto noted = [&](Value value) { return nodes.emplace_back(value); };
  const auto weight = [&](TensorType format, int rows, int columns) {
    return c.add_weight(format, rows, columns, random_weights(c.random, format, rows, columns));
  };
  const auto constants = [&](int count) {
    return random_floats(c.random, variant.biased ? count : 0);
  };
  Value input = c.add_input(shape.width, awkward_rows(c.random, tokens, shape.width));
  if (variant.taps) input = noted(g.add(input, input));
  const Value x = noted(g.rms_norm(input, random_floats(c.random, shape.width, 2), 1e-5f));
  const Weight router = weight(TensorType::f32, shape.experts, shape.width);
  const Value logits = noted(g.matmul(router, x, constants(shape.experts)));
  const Value route = noted(g.route(logits, shape.chosen, constants(shape.experts)));
  const auto times = [&](int rows, int columns, Value value) {
    const Weight all = weight(type, shape.experts * rows, columns);
    return noted(g.expert_matmul(all, value, route, constants(all.rows)));
  };
  const bool apart = variant.gates == Gates::apart;
  const int run = variant.gates == Gates::interleaved ? 1 : shape.hidden;
  const Value first = times(apart ? shape.hidden : 2 * shape.hidden, shape.width, x);
  const Value gates = apart ? first : noted(g.columns(first, 0, run, 2 * run));
  const Value ups =
      apart ? times(shape.hidden, shape.width, x) : noted(g.columns(first, run, run, 2 * run));
  const Value downs =
      times(160, shape.hidden, noted(g.activate(variant.activation, gates, ups, 0.7f)));
  noted(g.mix_experts(downs, route));
  if (variant.normed)
    noted(g.rms_norm(noted(g.add(input, nodes.back())), random_floats(c.random, 160, 2), 1e-5f));
  c.graph = g.finish(variant.taps ? nodes : std::vector{nodes.back()});
  return c;
}

// Whole numbers make ties.
OpCase route_case(int experts, int chosen) {
  OpCase c(concat("route, ", chosen, " of ", experts));
  const int tokens = set_steps(c, {1, 60});
  std::vector<float> logits = awkward_rows(c.random, tokens, experts);
  for (size_t i = 0; i < logits.size() / 2; ++i) logits[i] = std::trunc(logits[i]);
  c.graph = c.builder.finish({c.builder.route(c.add_input(experts, logits), chosen)});
  return c;
}

}  // namespace

void for_each_long_sum_expert_case(const CaseVisitor& visit) {
  for (const TensorType type : kLongRowTypes) {
    for (const ExpertShape& shape : {ExpertShape{4, 3, 512, 256},
                                     {9, 2, 96, 32},
                                     {3, 3, 2144, 32},
                                     {130, 8, 64, 32},
                                     {2, 1, 32, 32},
                                     {16, 4, 256, 352}}) {
      visit(experts_case(type, ActivationWidth::int8, shape, {shape.experts % 2 == 0}));
    }
  }
}

void for_each_expert_case(const CaseVisitor& visit) {
  for (const TypeInfo& type : all_runnable_types()) {
    for (const auto width : {ActivationWidth::int8, ActivationWidth::int16}) {
      visit(experts_case(type.type, width, {4, 3, 512, 256}, {width == ActivationWidth::int8}));
      if (type.block_weights <= kGroupSize && width == ActivationWidth::int8) {
        visit(experts_case(type.type, width, {9, 2, 96, 32}, {true}));
      }
    }
  }
  visit(experts_case(TensorType::q8_0, ActivationWidth::int16, {3, 3, 2144, 32}, {}));
  visit(experts_case(TensorType::q4_0, ActivationWidth::int8, {130, 8, 64, 32}, {}));
  visit(experts_case(TensorType::q4_0, ActivationWidth::int8, {2, 1, 32, 32}, {}));
  visit(experts_case(TensorType::q8_0, ActivationWidth::int8, {300, 10, 32, 32}, {}));
  visit(experts_case(TensorType::q8_0, ActivationWidth::int8, {2, 2, 4384, 32}, {}));
  visit(experts_case(TensorType::q8_0, ActivationWidth::int8, {5, 2, 64, 64},
                     {.activation = Activation::gelu_erf}));
  visit(experts_case(TensorType::q4_k, ActivationWidth::int8, {6, 2, 2304, 256}, {}));
  visit(experts_case(TensorType::q8_0, ActivationWidth::int8, {3, 2, 64, 1312}, {true}));
  for (const TensorType type : {TensorType::q4_k, TensorType::q6_k})
    visit(experts_case(type, ActivationWidth::int8, {2, 2, 256, 256}, {.most_rows = 17}));
  for (const bool taps : {false, true}) {
    for (const auto width : {ActivationWidth::int8, ActivationWidth::int16}) {
      visit(experts_case(TensorType::q8_0, width, {40, 2, 160, 96},
                         {true, Gates::interleaved, Activation::clamped_silu, taps}));
      visit(experts_case(TensorType::q8_0, width, {8, 4, 160, 64},
                         {false, Gates::halves, Activation::gelu_tanh, taps}));
    }
    visit(experts_case(TensorType::q8_0, ActivationWidth::int8, {140, 8, 96, 32}, {.taps = taps}));
    visit(experts_case(TensorType::q8_0, ActivationWidth::int8, {7, 3, 160, 32},
                       {.taps = taps, .normed = true}));
  }
  for (const auto& [experts, chosen] : {std::pair{1, 1}, {31, 4}, {32, 32}, {129, 8}, {1024, 10}}) {
    visit(route_case(experts, chosen));
  }
}

}  // namespace isobit::op_suite
