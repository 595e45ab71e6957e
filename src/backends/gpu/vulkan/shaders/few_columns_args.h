// What a workgroup does with its products, besides storing those whose part has an address.
const int kOnlyStores = 0;
const int kGates = 1;
const int kMixes = 2;

// How it finds its tokens.
const int kPlainTokens = 0;
const int kLonePairs = 1;
const int kGroupedPairs = 2;
const int kOwnRoute = 3;  // the pairs of one row, which it routes itself

const int kMostRouted = 256;

// What decoding reads comes first, since each line of these is a miss in turn.
struct FewColumnsArgs {
  QuantizedArgs x;
  int tiles;  // of all parts
  int slices;
  int slice_steps;
  int run_slices;
  PartArgs parts[3];
  Address row_count;
  Address tables;
  Address routes;
  Address mixed;
  OutputArgs gated;
  int chosen;
  int pairs_per_input;
  int interleaved;
  float limit;
  Address gates;
  Address ups;
  Address logits;  // this and the next two are to route
  Address gains;
  int experts;
  int block_runs;  // workgroups for a block of grouped pairs
  Address pairs;
  Address blocks;
};
