#ifndef ISOBIT_STEP_ARGS_H
#define ISOBIT_STEP_ARGS_H

// The plan's Rows, QuantizedRows, RowOutput and a matmul's Part. row_args.h converts them.

struct StepRows {
  Address words;
  Address header;
  Address info;
  int count;  // these four are the bucket's
  int items;
  int blocks;
  int runs;
};

struct QuantizedArgs {
  Address data;
  int steps;
  int wide;
};

struct OutputArgs {
  Address floats;
  QuantizedArgs quantized;
};

struct PartArgs {
  Address data;
  Address block_scales;
  Address bias;
  Address to;
  int rows;  // this and the next are of one expert
  int tiles;
};

#endif
