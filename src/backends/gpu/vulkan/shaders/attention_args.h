struct CacheArgs {
  Address in_first_page;
  uint64_t page_bytes;
  int pool;
  int heads;
};

// Part of a HeadJob. Values are a job of their own, with neither a gain nor rotations.
struct HeadArgs {
  StepRows rows;
  Address x;
  Address gain;
  Address normalized;
  Address rotations;
  Address rotated;
  int heads;
  float epsilon;
  int pairs;
  int adjacent;  // whether the pairs are
};

const int kKeyJob = 0;  // if there are no values, it is any job that does not quantize
const int kValueJob = 1;
const int kQueryJob = 2;

// Whether every head but the values is rotated whole, has no padding, and is only quantized.
const int kAnyHeads = 0;
const int kWholeAdjacent = 1;
const int kWholeHalves = 2;

// Every attention shader takes these.
struct AttentionArgs {
  StepRows rows;
  CacheArgs cache;
  HeadArgs jobs[3];
  Address query_codes;   // [row][head]: the low bytes, then the high ones
  Address query_scales;  // [row][head]
  Address sinks;
  Address sums;  // [item][head], or [row][span][head]
  OutputArgs result;
  float base_two_scale;  // the softmax scale times log2(e)
  int size;              // of a head, without its padding
  int heads;
  int window;
  int sharing;       // queries of one key head, in a row
  int part_queries;  // the most that a workgroup takes, by tiles
  int parts;         // workgroups that share a block's queries of one key head
  int item_groups;   // workgroups that share the items; 0 if each takes a whole row
  int row_spans;     // that `sums` has for each row of a block; 0 if it has tiles, or is not used
  int unused;
};
