const int kGroupThreads = 256;

struct GroupShaderArgs {
  StepRows rows;
  Address routes;
  Address places;
  Address pairs;
  Address blocks;
  Address block_count;
  int experts;
  int chosen;
  int block_places;
  int padded;
  int most_blocks;
  int workgroups;
};
