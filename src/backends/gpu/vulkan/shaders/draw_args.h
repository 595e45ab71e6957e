const int kPartLogits = 128;
const int kScanThreads = 128;
// So few scan a part that combining them is a small share of the work.
const int kScanLanes = 16;

struct DrawShaderArgs {
  StepRows rows;
  Address draws;
  Address logits;
  Address parts;  // [row][part]: its best rank key, and its hash
  Address outcomes;
  int vocabulary;
  int part_count;
};
