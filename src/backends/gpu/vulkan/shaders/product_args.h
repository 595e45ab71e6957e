// Of the matmuls of floats, r8 and q16.

struct ProductPart {
  Address data;
  Address scales;
  Address bias;
  Address to;
  int rows;  // this and the next are of one expert
  int tiles;
};

struct ProductArgs {
  ProductPart parts[3];
  StepRows rows;
  Address routes;  // null without experts
  Address pairs;   // this and the next are null unless pairs are grouped
  Address blocks;
  Address x;
  Address x_scales;
  Address activated;
  int columns;
  int steps;
  int x_lines;
  int experts;  // this and the next two are 1 without experts
  int chosen;
  int pairs_per_input;
  int parts_are_read;
  int unused;
};
