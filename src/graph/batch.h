#pragma once

#include <algorithm>
#include <climits>
#include <span>
#include <vector>

#include "base/arithmetic.h"
#include "graph/graph.h"
#include "isobit/token.h"
#include "numerics/attention.h"
#include "numerics/sampling.h"

namespace isobit {

using SequenceId = int;

struct Row {
  Token token;
  int position;
  SequenceId sequence;
  bool long_rope;
  int segment = 0;  // of a pair of texts

  int index_for(op::Embed::By by) const {
    return by == op::Embed::By::token ? token : by == op::Embed::By::position ? position : segment;
  }
};

// How to draw a token from a row of logits.
struct Draw {
  DrawSettings settings = {.top_k = 1};
  std::span<const Adjustment> adjustments;  // by ascending token
};

// One step's work. A sequence's rows are adjacent, and continue from its last position.
struct Batch {
  std::vector<Row> rows;
  std::vector<int> wanted;                     // indices of rows, ascending
  std::vector<std::span<const float>> inputs;  // for each op::Input, all rows
  std::vector<Draw> draws;  // none, or one for each wanted row of the first output
  int stage = 0;            // for a staged graph

  // How many of a node's rows a run computes.
  int count(const Graph& graph, const Node& node) const {
    return graph.staged && node.layer != stage ? 0 : count(node.rows);
  }
  int count(RowSet set) const {
    return static_cast<int>(set == RowSet::all ? rows.size() : wanted.size());
  }
  const Row& row(RowSet set, int index) const {
    return rows[set == RowSet::all ? index : wanted[index]];
  }
  // How many rows from `first` on, up to `most`, are adjacent positions of one sequence.
  int run_length(RowSet set, int first, int most) const {
    const Row& start = row(set, first);
    int length = 1;
    for (; length < most && first + length < count(set); ++length) {
      const Row& next = row(set, first + length);
      if (next.sequence != start.sequence || next.position != start.position + length) break;
    }
    return length;
  }
};

// What a program reserves room for.
struct Limits {
  int rows;
  int wanted_rows;
  int sequences;
  int context;
  int kv_tokens = 0;  // that the sequences share; 0: a context for each

  int pages() const {
    const int64_t all = int64_t{sequences} * divide_up(context, kTileKeys);
    const int shared = kv_tokens > 0 ? kv_tokens : INT_MAX - kTileKeys;
    return static_cast<int>(std::min<int64_t>(all, divide_up(shared, kTileKeys)));
  }
  int shared_tokens() const { return pages() * kTileKeys; }
  int count(RowSet set) const { return set == RowSet::all ? rows : wanted_rows; }
};

}  // namespace isobit
