struct NormShaderArgs {
  StepRows rows;
  Address a;
  Address b;
  Address sum;
  Address gain;
  Address bias;
  OutputArgs to;
  int width;
  float epsilon;
};
