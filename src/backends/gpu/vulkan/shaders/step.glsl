// A step's rows, as plan/step_data.h lays them out.
#ifndef STEP_GLSL
#define STEP_GLSL

#include "memory.glsl"
#include "step_args.h"

struct RowInfo {
  int token;
  int position;
  int segment;
  int rope;  // two bit fields, which the functions below read
  int last_key;
  int sequence;
  int run;
  int source;
  ivec2 pages_at;
  int first_item;
};

bool has_long_rope(RowInfo info) { return (info.rope & 1) != 0; }
int rope_shift(RowInfo info) { return info.rope >> 1; }

struct TileItem {
  int row;
  int tile;
};

struct RowBlock {
  int first;
  int count;
};

struct RowSetHeader {
  int count;
  int items;
  int items_at;
  int blocks;
  int blocks_at;
  int spans;
  int runs;
  int runs_at;
};

layout(buffer_reference, scalar, buffer_reference_align = 4) restrict readonly buffer RowInfos {
  RowInfo at[];
};
layout(buffer_reference, scalar, buffer_reference_align = 4) restrict readonly buffer Headers {
  RowSetHeader first;
};

RowSetHeader header_of(StepRows rows) { return Headers(rows.header).first; }
int row_count(StepRows rows) { return Headers(rows.header).first.count; }
RowInfo row_info(StepRows rows, int row) { return RowInfos(rows.info).at[row]; }
int word_at(StepRows rows, int index) { return ReadInts(rows.words).at[index]; }

TileItem tile_item(StepRows rows, int index) {
  const int at = header_of(rows).items_at + 2 * index;
  return TileItem(word_at(rows, at), word_at(rows, at + 1));
}

RowBlock row_block(StepRows rows, int index) {
  const int at = header_of(rows).blocks_at + 2 * index;
  return RowBlock(word_at(rows, at), word_at(rows, at + 1));
}

// A sequence's rows, among all rows.
RowBlock run_of(StepRows rows, int run) {
  const int at = header_of(rows).runs_at + 2 * run;
  return RowBlock(word_at(rows, at), word_at(rows, at + 1));
}

#endif
