#include "graph/graph.h"

#include "base/fail.h"

namespace isobit {

Weight Weight::slice(int first_row, int count) const {
  return {concat(name, "[", first_row, ":", first_row + count, "]"),
          type,
          count,
          columns,
          row(first_row),
          mapping,
          file_type};
}

void Weight::release(int first_row, int count) const {
  if (mapping != nullptr) mapping->release({row(first_row), row(first_row + count)});
}

void RopeTable::rotations(int position, bool long_rope, Rotation* out) const {
  const float scale = magnitude.at(position);
  for (const double pair_turns : long_rope ? long_turns : turns) {
    *out++ = rotation_at(position, pair_turns, scale);
  }
}

int Node::multiplied_weight() const {
  if (const auto* matmul = std::get_if<op::MatMul>(&op)) return matmul->weight;
  const auto* experts = std::get_if<op::ExpertMatMul>(&op);
  return experts != nullptr ? experts->weight : -1;
}

std::string_view Node::op_name() const {
  return std::visit([](const auto& held) { return held.kName; }, op);
}

}  // namespace isobit
