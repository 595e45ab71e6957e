struct NormShaderArgs {
  StepRows rows;
  Address a;
  Address b;
  Address sum;
  Address gain;
  Address bias;
  OutputArgs to;
  float epsilon;
  int unused;
};
