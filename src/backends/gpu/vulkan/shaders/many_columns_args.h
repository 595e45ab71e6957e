const int kExpertColumns = 64;  // in a padded block of the groups

struct ManyPart {
  Address data;
  Address block_scales;
  Address bias;
  Address to;
  int rows;  // this and the next are of one expert
  int tiles;
};

struct ManyColumnsArgs {
  ManyPart parts[3];
  StepRows rows;
  QuantizedArgs x;
  Address tables;
  Address pairs;  // this and the next are null without experts
  Address blocks;
  Address slice_sums;  // [slice][token][row of the blocks]; null if a workgroup takes every slice
  int row_blocks;
  int slices;
  int slice_steps;
  int block_rows;
};
