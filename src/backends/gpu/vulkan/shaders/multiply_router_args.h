struct RouterArgs {
  StepRows rows;
  Address weights;
  Address bias;
  Address a;
  Address b;     // if not null, it is added to `a`
  Address gain;  // if not null, the input is normalized
  Address to;
  int matrix_rows;
  int columns;
  float epsilon;
  int unused;
};

const int kRouterRows = 4;  // of a workgroup
