const int kExpertColumns = 64;  // in a padded block of the groups

struct ManyColumnsArgs {
  PartArgs parts[3];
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
