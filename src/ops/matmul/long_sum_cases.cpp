// r8 and q16 among their neighbours: the ops that quantize for them, and the files that they are
// made from.

#include <cstring>

#include "backends/op_suite/op_case.h"
#include "base/fail.h"
#include "formats/long_rows.h"
#include "numerics/long_sums.h"

namespace isobit::op_suite {
namespace {

constexpr float kEpsilon = 1e-5f;

Weight random_weight(OpCase& c, TensorType type, int rows, int columns) {
  return c.add_weight(type, rows, columns, random_weights(c.random, type, rows, columns));
}

Value awkward_input(OpCase& c, int tokens, int width) {
  return c.add_input(width, awkward_rows(c.random, tokens, width));
}

Value random_norm(OpCase& c, Value x, int width) {
  return c.builder.rms_norm(x, random_floats(c.random, width, 2), kEpsilon);
}

// With `tapped`, the rows before the matmuls are needed as floats too.
OpCase norm_case(TensorType type, int width, bool tapped) {
  OpCase c(concat("norm into ", type_info(type).name, ", width ", width, tapped ? ", tapped" : ""));
  const int tokens = width > 4096 ? set_steps(c, {1, 3}) : set_steps(c, {1, 3, 140});
  Value x = awkward_input(c, tokens, width);
  if (tapped)
    x = c.builder.add(
        x, c.add_input(width, random_floats(c.random, static_cast<size_t>(tokens) * width)));
  const Value normed = random_norm(c, x, width);
  std::vector<Value> outputs;
  for (const int rows : {3, 18, 8}) {
    const Weight weight = random_weight(c, type, rows, width);
    outputs.push_back(
        c.builder.matmul(weight, normed, random_floats(c.random, rows > 3 ? rows : 0)));
  }
  if (tapped) outputs.insert(outputs.end(), {x, normed});
  c.graph = c.builder.finish(outputs);
  return c;
}

OpCase activation_case(TensorType type, Activation kind, int width, bool gated) {
  OpCase c(concat("activation ", static_cast<int>(kind), " into ", type_info(type).name, ", width ",
                  width));
  const int tokens = set_steps(c, {1, 3, width > 4096 ? 67 : 140});
  const Value gates = awkward_input(c, tokens, width);
  const std::optional<Value> ups =
      gated ? std::optional(
                  c.add_input(width, random_floats(c.random, static_cast<size_t>(tokens) * width)))
            : std::nullopt;
  const Value activated = c.builder.activate(kind, gates, ups, 7);
  std::vector<Value> outputs = {c.builder.matmul(random_weight(c, type, 5, width), activated)};
  if (!gated) outputs.push_back(activated);
  c.graph = c.builder.finish(outputs);
  return c;
}

// With many rows, a GPU's matmul may apply the activation.
OpCase gated_case(TensorType type, int hidden, bool tapped) {
  constexpr int kWidth = 130;
  OpCase c(concat("gated pair of ", type_info(type).name, ", ", hidden, " rows",
                  tapped ? ", tapped" : ""));
  const int tokens = set_steps(c, {3, 130, 270});
  const Value x = awkward_input(c, tokens, kWidth);
  const auto times = [&](int rows, int columns, Value input) {
    const Weight weight = random_weight(c, type, rows, columns);
    return c.builder.matmul(weight, input, random_floats(c.random, tapped ? rows : 0));
  };
  const Value gates = times(hidden, kWidth, x);
  const Value ups = times(hidden, kWidth, x);
  const Value gated = c.builder.swiglu(gates, ups);
  std::vector<Value> outputs = {times(5, hidden, gated)};
  if (tapped) outputs.insert(outputs.end(), {gates, ups, gated});
  c.graph = c.builder.finish(outputs);
  return c;
}

OpCase mixed_readers_case() {
  constexpr int kWidth = 256;
  OpCase c("norm into R8, Q16 and other formats");
  c.steps = {{{0, 1}}, {{0, 9, 4}, {1, 30, 7}}};
  const Value normed = random_norm(c, awkward_input(c, 40, kWidth), kWidth);
  std::vector<Value> outputs;
  using enum TensorType;
  for (const TensorType type : {q8_0, r8, q16, r8, f16, q16})
    outputs.push_back(c.builder.matmul(random_weight(c, type, 24, kWidth), normed));
  c.graph = c.builder.finish(outputs);
  return c;
}

// The routes come first, so the norm can put its rows in their places. Experts get several blocks,
// and each change of format groups the pairs again.
OpCase busy_experts_case(TensorType type, TensorType down_type) {
  constexpr int kExperts = 3;
  constexpr int kWidth = 96;
  constexpr int kHidden = 32;
  OpCase c(concat("busy experts, ", type_info(type).name, " and ", type_info(down_type).name));
  const int tokens = set_steps(c, {1, 2, 20, 420});
  GraphBuilder& g = c.builder;
  const Value route =
      g.route(c.add_input(kExperts, random_floats(c.random, size_t{kExperts} * tokens)), 2);
  const Value x = random_norm(c, awkward_input(c, tokens, kWidth), kWidth);
  const auto times = [&](TensorType format, int rows, int columns, Value input) {
    return g.expert_matmul(random_weight(c, format, kExperts * rows, columns), input, route, {});
  };
  const Value gates = times(type, kHidden, kWidth, x);
  const Value ups = times(type, kHidden, kWidth, x);
  const Value downs = times(down_type, kWidth, kHidden, g.swiglu(gates, ups));
  const Value mixed = g.mix_experts(downs, route);
  const Value normed = random_norm(c, g.add(x, mixed), kWidth);
  const Value next = g.matmul(random_weight(c, type, 5, kWidth), normed);
  c.graph = g.finish({next, times(type, kHidden, kWidth, x), type == down_type ? downs : mixed});
  return c;
}

// The backend encodes the weights itself.
OpCase encoding_case(const TypeInfo& from, TensorType type, int rows, int columns) {
  OpCase c(concat(type_info(type).name, " from ", from.name, ", ", rows, "x", columns));
  set_steps(c, {1, columns > 4096 ? 2 : rows});
  std::vector<uint8_t> bytes = random_weights(c.random, from.type, rows, columns);
  if (from.type == TensorType::f32)
    std::memcpy(bytes.data(), awkward_rows(c.random, rows, columns).data(), bytes.size());
  Weight table = c.add_weight(type, rows, columns, std::move(bytes));
  table.file_type = from.type;
  const Value embedded = c.builder.embed(table);
  c.graph = c.builder.finish({embedded, c.builder.matmul(table, embedded)});
  return c;
}

}  // namespace

void for_each_long_neighbour_case(const CaseVisitor& visit) {
  for (const TensorType type : kLongRowTypes) {
    // A GPU holds rows of up to 15,360 at once.
    for (const int width : {33, 36, 576, 4096, 15360, 15364}) {
      for (const bool tapped : {false, true}) visit(norm_case(type, width, tapped));
    }
    using enum Activation;
    for (const Activation kind : {silu, sigmoid, gelu_tanh, gelu_erf, soft_cap, clamped_silu})
      visit(activation_case(type, kind, 352, kind == silu || kind == clamped_silu));
    for (const int width : {131, 4356, 26000}) visit(activation_case(type, silu, width, true));
    for (const int hidden : {36, 172, 2560}) visit(gated_case(type, hidden, hidden == 172));
    for (const TensorType down : {TensorType::r8, TensorType::q16, TensorType::q8_0})
      visit(busy_experts_case(type, down));
    for (const TypeInfo& from : all_types()) {
      if (type == TensorType::r8 || !from.quantized)
        visit(encoding_case(from, type, 37, from.quantized ? 768 : 259));
    }
  }
  // More than a GPU encodes at once.
  visit(encoding_case(type_info(TensorType::f16), TensorType::q16, 33, kLongestRow / 2 + 192));
  visit(mixed_readers_case());
}

}  // namespace isobit::op_suite
