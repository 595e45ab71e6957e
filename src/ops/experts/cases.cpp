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

// The steps sit on both sides of where a GPU starts to group rows by expert.
OpCase experts_case(TensorType type, ActivationWidth activations, const ExpertShape& shape,
                    bool biased) {
  OpCase c(concat("experts, ", type_info(type).name, ", ", shape.chosen, " of ", shape.experts,
                  ", width ", shape.width, ", act ", static_cast<int>(activations)));
  c.function.activations = activations;
  const int tokens = shape.hidden == 32 ? set_steps(c, {1, 2, 7, 150}) : set_steps(c, {1, 3, 9});
  GraphBuilder& g = c.builder;
  const auto weight = [&](TensorType format, int rows, int columns) {
    return c.add_weight(format, rows, columns, random_weights(c.random, format, rows, columns));
  };
  const auto constants = [&](int count) { return random_floats(c.random, biased ? count : 0); };
  const Value input = c.add_input(shape.width, awkward_rows(c.random, tokens, shape.width));
  const Value x = g.rms_norm(input, random_floats(c.random, shape.width, 2), 1e-5f);
  const Weight router = weight(TensorType::f32, shape.experts, shape.width);
  const Value logits = g.matmul(router, x, constants(shape.experts));
  const Value route = g.route(logits, shape.chosen, constants(shape.experts));
  const auto times = [&](int rows, int columns, Value value) {
    const Weight all = weight(type, shape.experts * rows, columns);
    return g.expert_matmul(all, value, route, constants(all.rows));
  };
  const Value gates = times(shape.hidden, shape.width, x);
  const Value ups = times(shape.hidden, shape.width, x);
  const Value downs = times(160, shape.hidden, g.swiglu(gates, ups));
  c.graph = g.finish({g.mix_experts(downs, route)});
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
      visit(experts_case(type, ActivationWidth::int8, shape, shape.experts % 2 == 0));
    }
  }
}

void for_each_expert_case(const CaseVisitor& visit) {
  for (const TypeInfo& type : all_runnable_types()) {
    for (const auto width : {ActivationWidth::int8, ActivationWidth::int16}) {
      visit(experts_case(type.type, width, {4, 3, 512, 256}, width == ActivationWidth::int8));
      if (type.block_weights <= kGroupSize && width == ActivationWidth::int8) {
        visit(experts_case(type.type, width, {9, 2, 96, 32}, true));
      }
    }
  }
  visit(experts_case(TensorType::q8_0, ActivationWidth::int16, {3, 3, 2144, 32}, false));
  visit(experts_case(TensorType::q4_0, ActivationWidth::int8, {130, 8, 64, 32}, false));
  visit(experts_case(TensorType::q4_0, ActivationWidth::int8, {2, 1, 32, 32}, false));
  for (const auto& [experts, chosen] : {std::pair{1, 1}, {31, 4}, {32, 32}, {129, 8}, {1024, 10}}) {
    visit(route_case(experts, chosen));
  }
}

}  // namespace isobit::op_suite
