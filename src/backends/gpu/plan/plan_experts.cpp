// Routing, and the experts' matmuls.

#include "backends/gpu/plan/planner.h"

namespace isobit::gpu {

// With few pairs for each expert, reading its weights once a pair is faster than filling columns.
bool Planner::groups_by_expert(int index) const {
  constexpr int kPairsPerExpert = 3;
  const auto* op = std::get_if<op::ExpertMatMul>(&node(index).op);
  return op != nullptr && multiplies_quantized(index) &&
         rows(index).count * op->chosen > kPairsPerExpert * op->experts;
}

// Grouped, if the matmul's input is.
ExpertRouting Planner::routing(int index) const {
  const auto* op = std::get_if<op::ExpertMatMul>(&node(index).op);
  if (op == nullptr) return {};
  const bool shared_input = input_width(index, 0) == graph_.weights[op->weight].columns;
  ExpertRouting result = {input(index, 1), op->experts, op->chosen, shared_input ? op->chosen : 1};
  if (groups_by_expert(index)) {
    result.groups = buffers_.groups;
    result.groups.block_places = kColumnPadding / columns_per_token(form_of(index).is_wide());
    result.groups.padded = true;
  }
  return result;
}

// Groups a matmul's pairs, unless they already are in that way.
ExpertRouting Planner::group(int matmul, int block_places, bool padded) {
  ExpertRouting result = routing(matmul);
  result.groups = buffers_.groups;
  result.groups.block_places = block_places;
  result.groups.padded = padded;
  const Grouping wanted = {node(matmul).inputs[1], block_places, padded};
  if (grouping_ != wanted) {
    grouping_ = wanted;
    calls_.emplace_back(call::GroupByExpert{rows(matmul), result});
    std::erase_if(spread_inputs_, [](const auto& held) { return held.second.in_places; });
  }
  return result;
}

MapOutput Planner::claim_spread(int matmul) {
  const ExpertRouting routes = routing(matmul);
  const InputForm& form = form_of(matmul);
  if (routes.groups.padded) group(matmul, routes.groups.block_places, true);
  spread_inputs_[form] = {node(matmul).inputs, routes.groups.padded};
  return {{nullptr, buffers_.spread.at(form)}, routes.chosen, form.length, routes.groups.places};
}

QuantizedRows Planner::prepare_spread(int matmul) {
  const int source = node(matmul).inputs[0];
  const Spread& held = spread_inputs_[form_of(matmul)];
  if (held.inputs != node(matmul).inputs || held.in_places != groups_by_expert(matmul))
    copy(matmul, floats(source), node(source).width, claim_spread(matmul));
  return buffers_.spread.at(form_of(matmul));
}

void Planner::add(const op::Route& op, int index) {
  calls_.emplace_back(call::Route{rows(index), input(index, 0), input_width(index, 0), op.chosen,
                                  buffers_.gains[index], floats(index)});
}

void Planner::add(const op::MixExperts& op, int index) {
  calls_.emplace_back(call::MixExperts{map_args(index), op.chosen});
}

}  // namespace isobit::gpu
