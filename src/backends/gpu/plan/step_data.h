#pragma once

// A batch as kernels read it. It lives on the device, so one captured graph serves every batch of
// its bucket. Fields named `_at` count 32-bit words from the start.

#include "numerics/sampling.h"

namespace isobit::gpu {

struct RowInfo {
  int token;
  int position;
  int segment;
  unsigned long_rope : 1;
  int rope_shift : 31;
  int last_key;  // that it sees
  int sequence;
  int run;          // its sequence's index among the batch's
  int source;       // its index among all rows
  int pages_at[2];  // its sequence's page table in each pool
  int first_item;   // of its tiles, or -1 if it is in a RowBlock
};

// Attention takes a lone row tile by tile in parallel, and a run of rows in blocks that fold as
// they go.
struct TileItem {
  int row;
  int tile;
};

struct RowBlock {
  static constexpr int kMaxRows = 128;
  int first;
  int count;
};

struct RowSetHeader {
  int count;
  int items;
  int items_at;
  int blocks;
  int blocks_at;
  int spans;  // the most that a block sees
  int runs;   // each sequence's rows, among all rows
  int runs_at;
};

struct DrawInfo {
  DrawSettings settings;
  int adjustments;
  int adjustments_at;
};

struct DrawOutcome {
  uint64_t hash;
  int token;  // -1 if a logit is not finite or every token is banned
};

// One row set of a step. The counts are the bucket's, and size the grids; the header's are real.
struct Rows {
  const int* words;
  const RowSetHeader* header;
  const RowInfo* info;
  int count;
  int items;
  int blocks;
  int runs;
};

}  // namespace isobit::gpu
