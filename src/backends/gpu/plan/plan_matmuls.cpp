// Matmuls, and the quantized rows that earlier kernels leave for them.

#include "backends/gpu/plan/packing.h"
#include "backends/gpu/plan/planner.h"

namespace isobit::gpu {

const InputForm& Planner::form_of(int matmul) const {
  return buffers_.forms[node(matmul).multiplied_weight()];
}

bool Planner::multiplies_quantized(int index) const {
  return index < node_count() && node(index).multiplied_weight() >= 0 &&
         form_of(index).is_quantized();
}

// Whether a quantized matmul takes one column for each of its input's rows, in their order.
bool Planner::reads_plain_rows(int index) const {
  return multiplies_quantized(index) && !groups_by_expert(index) &&
         input_width(index, 0) == form_of(index).length;
}

// A node's kernel quantizes for the matmuls right after it, in the first one's form, and writes
// floats only for others.
RowOutput Planner::output(int index) {
  const InputForm* form = nullptr;
  int matmuls = 0;
  for (int next = index + 1; next < node_count(); ++next) {
    if (std::holds_alternative<op::Route>(node(next).op)) continue;
    if (node(next).multiplied_weight() < 0 || node(next).inputs[0] != index) break;
    if (!reads_plain_rows(next) || rows(next).count == 0) continue;
    if (form == nullptr) form = &form_of(next);
    if (form_of(next) == *form) ++matmuls;
  }
  return {readers_[index] > matmuls ? floats(index) : nullptr,
          form != nullptr ? claim_quantized(index, *form) : QuantizedRows{}};
}

MapOutput Planner::map_output(int index) {
  const int next = index + 1;
  if (!multiplies_quantized(next) || node(next).inputs[0] != index || reads_plain_rows(next) ||
      !has_same_rows(index, next)) {
    return {output(index)};
  }
  MapOutput out = claim_spread(next);
  if (readers_[index] > 1) out.rows.floats = floats(index);
  return out;
}

QuantizedRows Planner::claim_quantized(int source, const InputForm& form) {
  quantized_node_[form] = source;
  return buffers_.quantized.at(form);
}

MatMulArgs::Part Planner::part(int index) const {
  DeviceMatrix matrix = buffers_.matrices[node(index).multiplied_weight()];
  if (const auto* op = std::get_if<op::ExpertMatMul>(&node(index).op)) {
    matrix.rows /= op->experts;
    matrix.tiles /= op->experts;
  }
  return {matrix, buffers_.biases[index], floats(index)};
}

QuantizedRows Planner::prepare_input(int index) {
  const int source = node(index).inputs[0];
  const InputForm& form = form_of(index);
  if (!reads_plain_rows(index)) return prepare_spread(index);
  // For all the source's rows, since a later matmul may read more of them than this one.
  const auto held = quantized_node_.find(form);
  if (held == quantized_node_.end() || held->second != source)
    copy(source, floats(source), form.length, {{nullptr, claim_quantized(source, form)}});
  return buffers_.quantized.at(form);
}

// The next matmuls of the same input and format join the call.
void Planner::add_siblings(int index, MatMulArgs& args) {
  for (int next = index + 1; next < std::min(node_count(), index + MatMulArgs::kMaxParts); ++next) {
    if (node(next).multiplied_weight() < 0 || node(next).inputs != node(index).inputs) break;
    const DeviceMatrix other = part(next).matrix;
    const DeviceMatrix& first = args.parts[0].matrix;
    if (planned_[next] || other.type != first.type || other.columns != first.columns ||
        !has_same_rows(index, next))
      continue;
    args.parts[args.part_count++] = part(next);
    planned_[next] = true;
  }
}

void Planner::multiply_floats(int index, MatMulArgs args) {
  using call::MultiplyFloats;
  const int pairs = args.rows.count * args.routing.chosen;
  if (pairs > args.routing.experts) {
    const bool many = pairs > 2 * MultiplyFloats::kFewTokens * args.routing.experts;
    args.routing =
        group(index, many ? MultiplyFloats::kManyTokens : MultiplyFloats::kFewTokens, false);
  }
  MultiplyFloats call = {args, input(index, 0), buffers_.slice_floats};
  // A router's kernel can compute the norm before it.
  const auto* norm = calls_.empty() ? nullptr : std::get_if<call::RmsNorm>(&calls_.back());
  if (norm != nullptr && !norm->mix.may_wait && norm->out.floats == call.x &&
      reader<op::Route>(index + 1, index) != nullptr &&
      has_same_rows(index, node(index).inputs[0])) {
    call.norm = *norm;
    calls_.pop_back();
  }
  calls_.emplace_back(call);
}

// The last call, if it is a quantized matmul without experts.
call::MultiplyQuantized* Planner::last_plain_matmul() {
  auto* last = calls_.empty() ? nullptr : std::get_if<call::MultiplyQuantized>(&calls_.back());
  return last != nullptr && last->routing.routes == nullptr ? last : nullptr;
}

// Tells the quantized matmul before, if it is near, which weights come next.
void Planner::announce(const DeviceMatrix& matrix) {
  constexpr int kNear = 2;  // calls
  constexpr size_t kMostBytes = 32 << 20;
  const MatrixShape shape = shape_of(matrix.type, matrix.rows, matrix.columns);
  const size_t bytes = shape.data_bytes + shape.scale_bytes;
  for (int back = 1; back <= kNear && back <= std::ssize(calls_); ++back) {
    if (auto* earlier = std::get_if<call::MultiplyQuantized>(&calls_.end()[-back])) {
      earlier->upcoming = {matrix.data, static_cast<int>(std::min(bytes, kMostBytes))};
      return;
    }
  }
}

// Whether the last call took on this activation of its two products.
bool Planner::gate_in_matmul(const call::Activate& activation, int index) {
  call::MultiplyQuantized* matmul = last_plain_matmul();
  const QuantizedRows& codes = activation.out.rows.quantized;
  // Its blocks must not write what others still read.
  if (matmul == nullptr || matmul->part_count != 2 || matmul->follows_sibling ||
      codes.data == nullptr || codes.data == matmul->input.data || activation.op.kind != kGatedBy ||
      activation.b == nullptr || activation.out.chosen != 0 || readers_[index] != 1) {
    return false;
  }
  for (int which = 0; which < 2; ++which) {
    const int source = node(index).inputs[which];
    const MatMulArgs::Part& own = matmul->parts[which];
    if (source != index - 2 + which || own.out != floats(source) || readers_[source] != 1 ||
        !has_same_rows(source, index) || own.bias != nullptr || own.matrix.rows != activation.width)
      return false;
  }
  matmul->gated = codes;
  return true;
}

void Planner::multiply(int index) {
  if (multiplies_long(index)) return multiply_long(index);
  MatMulArgs args = {.parts = {part(index)},
                     .part_count = 1,
                     .rows = rows(index),
                     .slice_sums = buffers_.slice_sums,
                     .routing = routing(index)};
  add_siblings(index, args);
  if (!multiplies_quantized(index)) return multiply_floats(index, args);
  if (has_few_pairs(index)) return multiply_few_pairs(index, args);
  args.input = prepare_input(index);
  call::MultiplyQuantized* before = last_plain_matmul();
  if (before != nullptr && args.routing.routes == nullptr && multiplies_quantized(index - 1) &&
      node(index - 1).inputs == node(index).inputs && form_of(index - 1) == form_of(index) &&
      has_same_rows(index - 1, index)) {
    before->precedes_sibling = args.follows_sibling = true;
  }
  if (args.routing.routes == nullptr) announce(args.parts[0].matrix);
  calls_.emplace_back(call::MultiplyQuantized{args});
}

}  // namespace isobit::gpu
