// Routing, and the experts' matmuls.

#include "backends/gpu/plan/planner.h"

namespace isobit::gpu {
namespace {

// For each expert. Up to so many, reading its weights once a pair is faster than padded groups.
constexpr int kUngroupedPairs = 3;
// Up to so many, reading the weights takes longer than the arithmetic.
constexpr int kFewPairs = 16;

}  // namespace

// While few pairs share an expert, each takes its own turn, and finds the weights in the L2 cache.
// That spares the grouping, and lets the call route or mix.
bool Planner::has_lone_pairs(int index) const {
  const auto& op = std::get<op::ExpertMatMul>(node(index).op);
  const int pairs = rows(index).count * op.chosen;
  if (form_of(index).is_wide()) return pairs <= kUngroupedPairs * op.experts;
  return rows(index).count == 1 || 2 * pairs <= op.experts;
}

bool Planner::has_few_pairs(int index) const {
  const auto* op = std::get_if<op::ExpertMatMul>(&node(index).op);
  if (!tensor_cores_ || op == nullptr || !multiplies_quantized(index)) return false;
  return has_lone_pairs(index) ||
         (!form_of(index).is_wide() && rows(index).count * op->chosen <= kFewPairs * op->experts);
}

bool Planner::groups_by_expert(int index) const {
  const auto* op = std::get_if<op::ExpertMatMul>(&node(index).op);
  return op != nullptr && multiplies_quantized(index) && !has_few_pairs(index) &&
         rows(index).count * op->chosen > kUngroupedPairs * op->experts;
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

// Takes in an activation of this call's products, if that leads to other such pairs.
void Planner::fuse_gating(int index, call::MultiplyExperts& call) {
  using Layout = ExpertGating::Layout;
  const int gates = call.part_count == 1 ? index + 1 : index;
  const int ups = gates + 1;
  const int gated = ups + 1;
  const int next = gated + 1;
  const auto* activation = reader<op::Activate>(gated, gates);
  if (activation == nullptr || node(gated).inputs != std::vector{gates, ups} ||
      !has_same_rows(index, gated) || !reads_plain_rows(index) ||
      reader<op::ExpertMatMul>(next, gated) == nullptr || !has_few_pairs(next) ||
      reads_plain_rows(next) || node(next).inputs[1] != node(index).inputs[1] ||
      node(gates).width != node(ups).width)
    return;
  using enum Activation;
  if (activation->kind != silu && activation->kind != gelu_tanh && activation->kind != clamped_silu)
    return;

  const auto if_read = [&](int which, int fused_readers) {
    return readers_[which] > fused_readers ? floats(which) : nullptr;
  };
  ExpertGating gating = {Layout::apart, *activation, if_read(gates, 1), if_read(ups, 1)};
  if (call.part_count == 1) {
    const auto* first = reader<op::Columns>(gates, index);
    const auto* second = reader<op::Columns>(ups, index);
    if (first == nullptr || second == nullptr) return;
    const int run = first->count;
    if ((run != 1 && run != form_of(next).length) || first->first != 0 ||
        first->period != 2 * run || second->first != run || second->count != run ||
        second->period != 2 * run)
      return;
    gating.layout = run == 1 ? Layout::interleaved : Layout::halves;
    call.parts[0].out = if_read(index, 2);
  } else if (call.part_count == 2 && planned_[ups]) {
    call.parts[0].out = call.parts[1].out = nullptr;
  } else {
    return;
  }
  gating.out = {if_read(gated, 1), claim_spread(next).rows.quantized};
  call.gating = gating;
  planned_[gates] = planned_[ups] = planned_[gated] = true;
}

void Planner::fuse_mixing(int index, call::MultiplyExperts& call) {
  const int mixed = index + 1;
  const int slices = divide_up(form_of(index).length, slice_length(form_of(index).length));
  if (reader<op::MixExperts>(mixed, index) == nullptr ||
      node(mixed).inputs[1] != node(index).inputs[1] || call.part_count > 1 ||
      call.routing.chosen * divide_up(slices, call.kWarpSlices) > call.kMostWarps)
    return;
  if (readers_[index] == 1) call.parts[0].out = nullptr;
  call.mixed = floats(mixed);
  planned_[mixed] = true;
}

void Planner::multiply_few_pairs(int index, const MatMulArgs& args) {
  call::MultiplyExperts call = {args};
  const int pairs = args.rows.count * args.routing.chosen;
  const int experts = args.routing.experts;
  const bool groups = !has_lone_pairs(index);
  const auto* route = std::get_if<call::Route>(&calls_.back());
  // Lent weights are borrowed between the calls so far and this one.
  const bool lent = graph_.weights[node(index).multiplied_weight()].is_lent;
  if (!groups && !lent && route != nullptr && route->out == args.routing.routes &&
      route->rows.header == args.rows.header && experts <= RouteArgs::kMostInMatMul &&
      reads_plain_rows(index)) {
    call.route = *route;
    calls_.pop_back();
  }
  call.input = prepare_input(index);
  if (groups) {
    const int places = round_up(divide_up(2 * pairs, experts), kTileColumns);
    call.routing = group(index, std::min(places, call.kMostColumns), false);
  }
  auto* before = calls_.empty() ? nullptr : std::get_if<call::MultiplyExperts>(&calls_.back());
  call.routes_are_ready = before != nullptr && call.route.logits == nullptr &&
                          before->routing.routes == call.routing.routes;
  if (groups && call.routes_are_ready && before->gating.out.quantized.data == call.input.data &&
      std::holds_alternative<call::GroupByExpert>(calls_.end()[-2]))
    before->counts_finished = call.awaits_finished = true;
  fuse_gating(index, call);
  if (!groups && call.route.logits == nullptr) fuse_mixing(index, call);
  calls_.emplace_back(call);
}

// The last call, if it mixes what that Add takes as its second input alone.
call::MixExperts* Planner::mix_added_by(int sum) {
  auto* mix = calls_.empty() ? nullptr : std::get_if<call::MixExperts>(&calls_.back());
  const int mixed = sum - 1;
  return mix != nullptr && node(sum).inputs[1] == mixed && node(sum).inputs[0] != mixed &&
                 mix->out.rows.floats == floats(mixed) && has_same_rows(mixed, sum)
             ? mix
             : nullptr;
}

void Planner::add(const op::Route& op, int index) {
  calls_.emplace_back(call::Route{
      {input(index, 0), input_width(index, 0), op.chosen, buffers_.gains[index], floats(index)},
      rows(index)});
}

void Planner::add(const op::MixExperts& op, int index) {
  calls_.emplace_back(call::MixExperts{map_args(index), op.chosen});
}

}  // namespace isobit::gpu
