#include "weights/weight_types.h"

#include "formats/encode.h"
#include "formats/long_rows.h"
#include "numerics/long_sums.h"

namespace isobit {
namespace {

// A table is only looked up. The output may be that too.
enum class Role { other, layer, table, output };

std::vector<Role> roles_of(const Graph& graph, int vocabulary) {
  std::vector<Role> roles(graph.weights.size());
  for (const Node& node : graph.nodes) {
    const auto* embed = std::get_if<op::Embed>(&node.op);
    if (embed != nullptr && embed->by == op::Embed::By::token) roles[embed->weight] = Role::table;
    if (const int weight = node.multiplied_weight(); weight >= 0) {
      roles[weight] = node.layer >= 0            ? Role::layer
                      : node.width == vocabulary ? Role::output
                                                 : Role::other;
    }
    // A router is small, and its errors change which experts run.
    const bool routes = std::holds_alternative<op::Route>(node.op);
    const int router = routes ? graph.nodes[node.inputs[0]].multiplied_weight() : -1;
    if (router >= 0) roles[router] = Role::other;
  }
  return roles;
}

// Quantized files keep a few small matrices as floats, which cost too little to change a bit for.
bool is_float_file(const Graph& graph, int vocabulary) {
  constexpr int kLeastShare = 16;
  const std::vector<Role> roles = roles_of(graph, vocabulary);
  int64_t all = 0;
  int64_t floats = 0;
  for (const Node& node : graph.nodes) {
    const int index = node.multiplied_weight();
    if (index < 0 || roles[index] == Role::other) continue;
    // Of experts, this counts only the chosen ones.
    const int64_t products = int64_t{node.width} * graph.weights[index].columns;
    all += products;
    if (!type_info(graph.weights[index].stored_type()).quantized) floats += products;
  }
  return floats > 0 && floats * kLeastShare >= all;
}

bool can_become(const Weight& weight, TensorType type) {
  // It would only make a quantized matrix larger.
  if (type == TensorType::q16 && type_info(weight.type).quantized) return false;
  if (has_long_rows(type)) return weight.columns <= kLongestRow;
  return !type_info(type).quantized || weight.columns % kGroupSize == 0;
}

std::optional<TensorType> type_for(const Weight& weight, Role role,
                                   const FunctionOptions& function) {
  const std::optional<TensorType> requant = requant_type(function.requant);
  if (role == Role::other) return std::nullopt;
  if (role == Role::layer) return requant;
  if (!function.embedding.empty()) return embedding_type(function.embedding);
  if (!requant) return std::nullopt;
  if (role == Role::output && has_long_rows(*requant)) return requant;
  if (requant == TensorType::q16 || type_info(weight.type).quantized) return std::nullopt;
  return TensorType::q8_0;
}

}  // namespace

FunctionOptions with_default_requant(const Graph& graph, FunctionOptions function, int vocabulary) {
  if (function.requant.empty() && is_float_file(graph, vocabulary))
    function.requant = function.activations == ActivationWidth::int16 ? kNoRequant : "q16";
  return function;
}

FunctionOptions choose_weight_types(Graph& graph, const FunctionOptions& given, int vocabulary) {
  FunctionOptions function = with_default_requant(graph, given, vocabulary);
  const std::vector<Role> roles = roles_of(graph, vocabulary);
  for (size_t index = 0; index < roles.size(); ++index) {
    Weight& weight = graph.weights[index];
    const std::optional<TensorType> type = type_for(weight, roles[index], function);
    if (!type || type == weight.type || !can_become(weight, *type)) continue;
    weight.file_type = weight.stored_type();
    weight.type = *type;
  }
  return function;
}

}  // namespace isobit
