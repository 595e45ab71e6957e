// What a workgroup does with its products, besides storing those whose part has an address.
const int kOnlyStores = 0;
const int kGates = 1;
const int kMixes = 2;

// How it finds its tokens.
const int kPlainTokens = 0;
const int kLonePairs = 1;
const int kGroupedPairs = 2;

struct FewPart {
  Address data;
  Address block_scales;
  Address bias;
  Address to;
  int rows;  // this and the next are of one expert
  int tiles;
};

struct FewColumnsArgs {
  FewPart parts[3];
  StepRows rows;
  QuantizedArgs x;
  Address tables;
  Address routes;
  Address pairs;
  Address blocks;
  Address mixed;
  Address gates;
  Address ups;
  OutputArgs gated;
  int tiles;  // of all parts
  int slices;
  int slice_steps;
  int chosen;
  int pairs_per_input;
  int block_runs;  // workgroups for a block of grouped pairs
  int in_places;   // whether the input is in the groups' places
  int interleaved;
  float limit;
  int unused;
};
