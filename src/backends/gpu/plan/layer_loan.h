#pragma once

#include <map>
#include <span>

#include "backends/interface/lent_experts.h"

namespace isobit::gpu {

// Which rows of one layer's lent weights a device still needs.
class LayerLoan {
 public:
  struct Stretch {
    bool operator==(const Stretch&) const = default;
    int first;
    int count;
  };

  LayerLoan(const Graph& whole, const LentExperts::Run& run);

  const Node& first_matmul() const { return first_matmul_; }
  const std::vector<int>& weights() const { return weights_; }  // in the order of their use

  // The device holds none of them. The experts in use are still those of the last routes, or all.
  void reset();
  // As op::Route gives them.
  void read_routes(std::span<const float> routes);
  // Up to so many of the rows of the experts in use, which then count as held.
  std::vector<Stretch> take_rows(int weight, int most);

 private:
  const Graph& whole_;
  const Node& first_matmul_;
  std::vector<int> weights_;
  std::vector<bool> in_use_;
  std::map<int, std::vector<int>> held_rows_;  // by weight and expert
};

}  // namespace isobit::gpu
