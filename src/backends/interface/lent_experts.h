#pragma once

#include "graph/graph.h"

namespace isobit {

// Goes with a graph whose experts the host computes. For a step with many rows, a device may borrow
// their weights instead, one layer at a time, and compute them itself.
struct LentExperts {
  // The nodes of `whole` that one Delegate stands for. The last gives the result.
  struct Run {
    int first;
    int last;
    std::vector<int> inputs;
    op::Delegate on_host;
  };

  Graph whole;  // with its experts, whose weights are marked as lent
  std::vector<Run> runs;
  std::vector<Bytes> panels;  // for each weight: see Program::panels
  int threads = 1;            // that the host computes with
  bool always = false;        // whether to borrow even where the host would be faster
};

}  // namespace isobit
