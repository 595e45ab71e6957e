#pragma once

#include <array>

#include "backends/gpu/plan/step_data.h"
#include "backends/interface/paged_sequences.h"

namespace isobit::gpu {

// A batch's sizes, rounded up. Batches of one bucket share a captured graph.
struct Bucket {
  struct OfRowSet {
    int count;
    int items;
    int blocks;
    int spans;     // the most that a block sees; 0 unless the writer is `by_depth`
    bool shallow;  // whether attention takes each row whole, and so needs no items
    bool operator==(const OfRowSet&) const = default;
  };
  std::array<OfRowSet, 3> sets;  // by RowSet
  bool has_taps_only;            // if not, the rows for logits are the wanted ones
  int runs;
  bool lone_rows;  // whether each sequence has one
  bool draws;

  bool operator==(const Bucket&) const = default;

  RowSet stored_as(RowSet set) const {
    return set == RowSet::logits && !has_taps_only ? RowSet::wanted : set;
  }
  // Where this bucket's step data has them, given its start on the device.
  Rows rows(RowSet set, const int* words) const;
  const DrawInfo* draw_infos(const int* words) const;
};

// Writes batches as step data, in `words`, which has room for most_words.
class StepWriter {
 public:
  // With `by_depth`, runs of rows that see far more keys get other buckets.
  StepWriter(const Graph& graph, ActivationWidth width, const Limits& limits, int* words,
             bool by_depth = false);

  static size_t most_words(const Limits& limits);
  static size_t most_items(const Limits& limits);

  Bucket write(const Batch& batch, const PagedSequences& sequences);
  std::span<const int> words() const { return {words_, used_}; }

 private:
  template <class Item>
  int append(std::span<const Item> items);
  void describe_rows(const Batch& batch, const PagedSequences& sequences);
  RowSetHeader plan_attention(const Batch& batch, RowSet set);

  Limits limits_;
  int tile_tokens_;  // that a matmul takes for the price of two
  bool recurrent_;
  int most_spans_;  // in a bucket
  int* words_;
  size_t used_ = 0;
  std::array<std::vector<RowInfo>, 3> rows_;
  std::vector<TileItem> items_;
  std::vector<RowBlock> blocks_;
  std::vector<RowBlock> runs_;
};

}  // namespace isobit::gpu
