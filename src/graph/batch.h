#pragma once

#include <span>
#include <vector>

#include "graph/graph.h"
#include "isobit/token.h"

namespace isobit {

using SequenceId = int;

struct Row {
  Token token;
  int position;
  SequenceId sequence;
  bool long_rope;
};

// One step's work. A sequence's rows are adjacent, and continue from its last position.
struct Batch {
  std::vector<Row> rows;
  std::vector<int> wanted;                     // indices of rows, ascending
  std::vector<std::span<const float>> inputs;  // for each op::Input, all rows

  int count(RowSet set) const {
    return static_cast<int>(set == RowSet::all ? rows.size() : wanted.size());
  }
  const Row& row(RowSet set, int index) const {
    return rows[set == RowSet::all ? index : wanted[index]];
  }
};

// What a program reserves room for.
struct Limits {
  int rows;
  int wanted_rows;
  int sequences;
  int context;

  int count(RowSet set) const { return set == RowSet::all ? rows : wanted_rows; }
};

}  // namespace isobit
