#include "backends/gpu/plan/layer_loan.h"

#include <algorithm>

namespace isobit::gpu {

LayerLoan::LayerLoan(const Graph& whole, const LentExperts::Run& run)
    : whole_(whole),
      first_matmul_(whole.nodes[run.first]),
      in_use_(std::get<op::ExpertMatMul>(first_matmul_.op).experts, true) {
  for (int index = run.first; index <= run.last; ++index) {
    const int weight = whole.nodes[index].multiplied_weight();
    if (weight >= 0) weights_.push_back(weight);
  }
  reset();
}

void LayerLoan::reset() {
  for (const int weight : weights_) held_rows_[weight].assign(in_use_.size(), 0);
}

void LayerLoan::read_routes(std::span<const float> routes) {
  const size_t chosen = std::get<op::ExpertMatMul>(first_matmul_.op).chosen;
  in_use_.assign(in_use_.size(), false);
  for (size_t at = 0; at < routes.size(); at += 2 * chosen) {
    for (const float expert : routes.subspan(at, chosen)) in_use_[static_cast<int>(expert)] = true;
  }
}

std::vector<LayerLoan::Stretch> LayerLoan::take_rows(int weight, int most) {
  std::vector<int>& held = held_rows_.at(weight);
  const int experts = static_cast<int>(held.size());
  const int expert_rows = whole_.weights[weight].rows / experts;
  std::vector<Stretch> taken;
  for (int expert = 0; expert < experts && most > 0; ++expert) {
    const int count = in_use_[expert] ? std::min(expert_rows - held[expert], most) : 0;
    if (count == 0) continue;
    const int first = expert * expert_rows + held[expert];
    if (taken.empty() || taken.back().first + taken.back().count < first)
      taken.push_back({first, 0});
    taken.back().count += count;
    held[expert] += count;
    most -= count;
  }
  return taken;
}

}  // namespace isobit::gpu
