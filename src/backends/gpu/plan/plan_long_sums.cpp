// The matmuls of r8 and q16, and the kernels that quantize for them.

#include <algorithm>

#include "backends/gpu/plan/planner.h"

namespace isobit::gpu {
namespace {

template <class Kind, class Calls>
auto last_call(Calls& calls) {
  return std::find_if(calls.rbegin(), calls.rend(),
                      [](const Call& call) { return std::holds_alternative<Kind>(call); });
}

}  // namespace

bool Planner::multiplies_long(int index) const {
  return index < node_count() && node(index).multiplied_weight() >= 0 && form_of(index).is_long();
}

// Grouping pays once many experts are chosen twice.
bool Planner::groups_long(int matmul) const {
  const auto* op = std::get_if<op::ExpertMatMul>(&node(matmul).op);
  return op != nullptr && rows(matmul).count > 1 &&
         2 * rows(matmul).count * op->chosen >= op->experts;
}

// Most experts should need one block, which may start anywhere within kSwizzleLines.
ExpertRouting Planner::long_routing(int matmul) {
  if (!groups_long(matmul)) return routing(matmul);
  const auto& op = std::get<op::ExpertMatMul>(node(matmul).op);
  const int lines = columns_per_token(form_of(matmul).is_wide());
  const int usual = divide_up(rows(matmul).count * op.chosen, op.experts) * lines;
  const int width = std::min(round_up(2 * usual + 24, 32), kWidestLongTile);
  return group(matmul, (width - kSwizzleLines) / lines, false);
}

// Each grouping puts the pairs in other places.
Planner::LongInput Planner::long_input_of(int matmul) const {
  const int source = node(matmul).inputs[0];
  if (!groups_long(matmul)) return {source, 0};
  return {source, calls_.rend() - last_call<call::GroupByExpert>(calls_)};
}

call::QuantizeLong Planner::claim_long(int matmul) {
  const InputForm& form = form_of(matmul);
  const int source = node(matmul).inputs[0];
  const ExpertRouting routing = long_routing(matmul);
  long_inputs_[form] = long_input_of(matmul);
  // Ungrouped, it takes all the source's rows, since a later matmul may read more than this one.
  return {.rows = rows(groups_long(matmul) ? matmul : source),
          .pieces = node(source).width / form.length,
          .length = form.length,
          .a = floats(source),
          .out = {buffers_.long_rows.at(form), routing.groups.places, routing.pairs_per_input}};
}

// The first matmul for which the kernel of node `index` can quantize, or -1; and where that kernel
// writes floats, if others read them.
std::pair<int, float*> Planner::long_reader(int index) const {
  int first = -1;
  int matmuls = 0;
  for (int next = index + 1; next < node_count(); ++next) {
    if (std::holds_alternative<op::Route>(node(next).op)) continue;
    if (node(next).multiplied_weight() < 0 || node(next).inputs[0] != index) break;
    if (!multiplies_long(next) || rows(next).count == 0) continue;
    // Its places are known only once the routes are.
    if (first < 0 && groups_long(next) && (next > index + 1 || !has_same_rows(index, next)))
      continue;
    if (first < 0) first = next;
    if (form_of(next) == form_of(first) && node(next).inputs == node(first).inputs) ++matmuls;
  }
  return {first, readers_[index] > matmuls ? floats(index) : nullptr};
}

bool Planner::normalize_long(int index, int sum) {
  const auto [matmul, normalized] = long_reader(index);
  const int width = node(index).width;
  if (matmul < 0 || form_of(matmul).length != width || width > kHeldElements || width % 4 != 0)
    return false;
  const NormArgs args = {.rows = rows(index),
                         .a = input(sum < 0 ? index : sum, 0),
                         .b = sum < 0 ? nullptr : input(sum, 1),
                         .sum = sum < 0 ? nullptr : floats(sum),
                         .gain = buffers_.gains[index],
                         .width = width,
                         .out = {normalized}};
  call::NormalizeLong call = {args, std::get<op::RmsNorm>(node(index).op).epsilon};
  if (const call::MixExperts* mix = sum < 0 ? nullptr : mix_added_by(sum)) {
    call.b = mix->a;
    call.routes = mix->b;
    call.chosen = mix->chosen;
    call.mixed = readers_[sum - 1] > 1 ? floats(sum - 1) : nullptr;
    calls_.pop_back();
  }
  call.codes = claim_long(matmul).out;
  calls_.emplace_back(call);
  planned_[index] = true;
  return true;
}

bool Planner::activate_long(const op::Activate& op, int index) {
  const auto [matmul, activated] = long_reader(index);
  if (matmul < 0 || input_width(index, 0) != node(index).width || form_of(matmul).length % 4 != 0)
    return false;
  call::ActivateLong call = {claim_long(matmul), op, activated};
  call.a = input(index, 0);
  call.b = node(index).inputs.size() > 1 ? input(index, 1) : nullptr;
  // With few columns, a matmul is bound by memory, and tiles of both parts would share it out
  // worse.
  constexpr int kFewColumns = 128;
  const auto earlier = last_call<call::MultiplyLong>(calls_);
  if (op.kind == Activation::silu && node(index).inputs == std::vector{index - 2, index - 1} &&
      multiplies_long(index - 2) && has_same_rows(index - 2, index) && earlier != calls_.rend()) {
    auto& both = std::get<call::MultiplyLong>(*earlier);
    if (both.part_count == 2 && both.parts[0].out == call.a && both.parts[1].out == call.b &&
        (always_gates_long_ || both.longest_run() > kFewColumns)) {
      call.may_be_done = both.activated = floats(index);
      both.parts_are_read = readers_[index - 2] > 1 || readers_[index - 1] > 1;
    }
  }
  calls_.emplace_back(call);
  return true;
}

void Planner::multiply_long(int index) {
  const InputForm& form = form_of(index);
  MatMulArgs args = {
      .parts = {part(index)}, .part_count = 1, .rows = rows(index), .routing = long_routing(index)};
  const auto held = long_inputs_.find(form);
  if (held == long_inputs_.end() || held->second != long_input_of(index))
    calls_.emplace_back(claim_long(index));
  add_siblings(index, args);
  const auto earlier = last_call<call::MultiplyLong>(calls_);
  if (earlier != calls_.rend() && args.routing.routes == nullptr) {
    for (int i = 0; i < args.part_count; ++i)
      std::get<call::MultiplyLong>(*earlier).next_weights[i] = long_rows_of(args.parts[i].matrix);
  }
  calls_.emplace_back(call::MultiplyLong{args, buffers_.long_rows.at(form)});
}

}  // namespace isobit::gpu
