const int kEmbedInvocations = 64;

struct EmbedArgs {
  StepRows rows;
  Address data;
  Address block_scales;
  Address tables;
  Address to;
  int columns;
  int steps;
  int by_position;
  int by_segment;
};
